"""A verifier of exports that uses nothing but what docs/formats.md says."""

import base64
import hashlib
import json

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey


def sha256(*parts):
    return hashlib.sha256(b"".join(parts)).digest()


def open_note(note, key):
    name, key_id, public = key.split("+", 2)
    text, _, signatures = note.rpartition("\n\n")
    signed = [base64.b64decode(line.split(" ")[2]) for line in signatures.splitlines() if line.split(" ")[1] == name]
    (signature,) = (one[4:] for one in signed if one[:4].hex() == key_id)
    Ed25519PublicKey.from_public_bytes(base64.b64decode(public)[1:]).verify(signature, f"{text}\n".encode())
    origin, size, root = text.split("\n")
    assert origin == name
    return int(size), base64.b64decode(root)


def verify(export, key):
    """The number of records that the last checkpoint covers."""
    size, frontier, covered = 0, [], None
    for line in export.splitlines():
        item = json.loads(line)
        if item["kind"] == "start":
            start = item["seq"], [base64.b64decode(one) for one in item["frontier"]]
            assert size == 0 or start == (size, frontier)
            size, frontier = start
        elif item["kind"] == "checkpoint":
            root = frontier[-1]
            for left in reversed(frontier[:-1]):
                root = sha256(b"\1", left, root)
            assert open_note(item["note"], key) == (size, root)
            covered = size
        else:
            top = sha256(b"\0", line[:-55], b"}")
            assert (item["seq"], base64.b64decode(item["hash"])) == (size, top)
            for _ in range((~size & size + 1).bit_length() - 1):
                top = sha256(b"\1", frontier.pop(), top)
            size, frontier = size + 1, [*frontier, top]
    assert covered == size
    return size
