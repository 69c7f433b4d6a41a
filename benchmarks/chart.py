"""The chart on the manual's performance page."""

_ROW, _LEFT, _WIDTH = 30, 200, 420
_OURS, _PEER = "#0b6bcb", "#b5b9c0"


def draw(rows):
    """An SVG of (label, our time, the peer's time) rows."""
    scale = _WIDTH / max(peer for _, _, peer in rows)
    shapes = [
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="10" y="20" font-weight="bold">CPU µs an event (shorter is better)</text>',
    ]
    for x, colour, name in (330, _OURS, "codexbridge"), (450, _PEER, "fastest Python peer"):
        shapes.append(
            f'<rect x="{x}" y="10" width="11" height="11" fill="{colour}"/><text x="{x + 16}" y="20">{name}</text>'
        )
    for number, (label, ours, peer) in enumerate(rows):
        top = 36 + number * _ROW
        shapes.append(f'<text x="{_LEFT - 8}" y="{top + 16}" text-anchor="end">{label}</text>')
        for y, colour, value in (top, _OURS, ours), (top + 12, _PEER, peer):
            shapes.append(f'<rect x="{_LEFT}" y="{y}" width="{value * scale:.0f}" height="11" fill="{colour}"/>')
            shapes.append(f'<text x="{_LEFT + value * scale + 4:.0f}" y="{y + 10}" font-size="10">{value:.1f}</text>')
    size = f'width="{_LEFT + _WIDTH + 40}" height="{40 + len(rows) * _ROW}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">',
            *shapes,
            "</svg>\n",
        ]
    )
