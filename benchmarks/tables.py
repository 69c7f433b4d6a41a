"""Prints results as Markdown."""


def table(title, *columns):
    """Print the head of a table whose first column is a label."""
    print(f"\n{title}\n\n| | {' | '.join(columns)} |\n| --- |{' ---: |' * len(columns)}")


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
