"""Turns the form in which SDKs upload images into the JSON form of the same request."""

from base64 import b64encode

from ...errors import RequestError
from ...request.model import data_url
from ...support.codec import Json

_NUMBERS = ("n", "partial_images", "output_compression")


def read_form(content_type: str, body: bytes) -> Json:
    from email.parser import BytesHeaderParser  # slow to import, and only uploads need it

    parse_headers = BytesHeaderParser().parsebytes
    boundary = parse_headers(f"Content-Type: {content_type}".encode()).get_boundary()
    _, *parts = (b"\r\n" + body).split(f"\r\n--{boundary}".encode())
    if not boundary or not parts or not parts.pop().startswith(b"--"):
        raise RequestError("The multipart form is cut off, or does not match its boundary.")
    fields: Json = {}
    images = []
    for part in parts:
        head, _, content = part.partition(b"\r\n\r\n")
        headers = parse_headers(head.lstrip()[:8192])
        name = str(headers.get_param("name", header="content-disposition"))
        if name in ("image", "image[]", "mask"):
            media_type = headers.get_content_type() if headers.get_content_maintype() == "image" else "image/png"
            image = {"image_url": data_url(media_type, b64encode(content).decode())}
            if name == "mask":
                fields["mask"] = image
            else:
                images.append(image)
        else:
            text = content.decode(errors="replace")
            fields[name] = int(text) if name in _NUMBERS and text.isdecimal() and len(text) < 10 else text
    return {**fields, "images": images, "stream": fields.get("stream", "").lower() == "true"}
