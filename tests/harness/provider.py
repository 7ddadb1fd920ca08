import json
import time
import uuid

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from .web import Web

GENERATORS = {
    "RS256": lambda: rsa.generate_private_key(65537, 2048),
    "ES256": lambda: ec.generate_private_key(ec.SECP256R1()),
    "EdDSA": ed25519.Ed25519PrivateKey.generate,
}


class Provider(Web):
    """An OpenID Connect issuer that signs whatever it is asked to."""

    def __init__(self, algorithm="ES256"):
        super().__init__(self._publish)
        self.algorithm = algorithm
        self.rotate()

    def rotate(self):
        self.key, self.kid = GENERATORS[self.algorithm](), uuid.uuid4().hex

    def token(self, sub="ann", **claims):
        """A claim that is None is left out."""
        claims = {"iss": self.url, "sub": sub, "aud": "assent", "exp": int(time.time()) + 600, **claims}
        payload = json.dumps({name: value for name, value in claims.items() if value is not None})
        return jwt.api_jws.encode(payload.encode(), self.key, self.algorithm, {"kid": self.kid})

    def _publish(self, request):
        key = jwt.get_algorithm_by_name(self.algorithm).to_jwk(self.key.public_key(), as_dict=True)
        documents = {
            "/.well-known/openid-configuration": {"issuer": self.url, "jwks_uri": f"{self.url}/keys"},
            "/keys": {"keys": [{"kty": "of another kind"}, {**key, "kid": self.kid}]},
        }
        return (200, json.dumps(documents[request.path]).encode()) if request.path in documents else (404, b"")
