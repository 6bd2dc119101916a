"""The files that people upload to the stand-in for GitHub, and how its web host and its storage serve them."""

import re
import struct
import zlib


def png(width=8, height=8, colour=b"\xd0\x20\x20"):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress((b"\0" + colour * width) * height))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")


class Uploads:
    """As on GitHub, a private repository's images have signed addresses in the rendered text. Its other files are
    given only to a classic token."""

    def __init__(self):
        self.private = True
        self.uploads = {}  # by path
        self.upload_requests = []  # the host and the path of each, and whether it had the token

    def upload(self, content, name=None):
        """Return the address of an image or, with a name, of a file."""
        id = next(self.ids)
        path = f"/user-attachments/files/{id}/{name}" if name else f"/user-attachments/assets/{id}-aaaa-bbbb"
        self.uploads[path] = content
        return self.url + path

    def rendered(self, body):
        images = re.findall(r"/user-attachments/assets/([\w-]+)", body or "")
        return "".join(f'<img src="{self.url}/signed/7-{id}.png?jwt=signature&amp;v=1">' for id in images)

    def serve_upload(self, url, headers):
        """Return the response, or None if the address is not for an upload."""
        kind, _, rest = url.path.removeprefix("/").partition("/")
        if kind not in ("user-attachments", "signed", "bucket"):
            return None
        has_token = "Authorization" in headers
        self.upload_requests.append((headers["Host"], url.path, has_token))
        if kind == "user-attachments":
            is_allowed = not self.private or (has_token and self.token_kind == "classic")
            if url.path in self.uploads and is_allowed:
                return 302, {"Location": f"{self.url}/bucket/{rest}"}, b""
            return 404, {}, b"Not Found"
        if kind == "signed":
            rest = f"assets/{rest.removeprefix('7-').removesuffix('.png')}"
        content = self.uploads.get(f"/user-attachments/{rest}")
        if has_token or content is None or (kind == "signed" and url.query != "jwt=signature&v=1"):
            return 403, {}, b""
        return 200, {}, content
