"""A small OpenID Connect provider on loopback. It checks the client's secret and PKCE."""

import base64
import hashlib
import json
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import ECKey

CLIENT, SECRET = "poolweb", "the-clients-secret"


def new_key(name):
    return ECKey.generate_key("P-256", {"kid": name})


class Provider(ThreadingHTTPServer):
    """Whoever comes is `claims`. A test spoils the answer through those, `signer` or `tokens`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.key = self.signer = new_key("first")
        self.claims, self.userinfo, self.grants = {}, {}, {}
        self.tokens = lambda tokens: tokens
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()

    def discovery(self):
        ends = ("authorization", "token", "userinfo")
        return {f"{end}_endpoint": f"{self.url}/{end}" for end in ends} | {
            "issuer": self.url,
            "jwks_uri": f"{self.url}/keys",
            "id_token_signing_alg_values_supported": ["ES256", "none"],
        }

    def authorize(self, asked):
        code = secrets.token_hex()
        self.grants[code] = asked
        return f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state']})}"

    def redeem(self, form, authorization):
        asked = self.grants.pop(form.get("code"), None)
        proof = hashlib.sha256(form.get("code_verifier", "").encode()).digest()
        if (
            asked is None
            or authorization != "Basic " + base64.b64encode(f"{CLIENT}:{SECRET}".encode()).decode()
            or asked["code_challenge"] != base64.urlsafe_b64encode(proof).decode().rstrip("=")
            or asked["redirect_uri"] != form["redirect_uri"]
        ):
            return 400, {"error": "invalid_grant"}
        now = int(time.time())
        claims = {"iss": self.url, "aud": CLIENT, "iat": now, "exp": now + 300}
        claims |= {"nonce": asked["nonce"]} | self.claims
        signed = jwt.encode({"alg": "ES256", "kid": self.signer.kid}, claims, self.signer)
        return 200, self.tokens({"id_token": signed, "access_token": "a", "token_type": "Bearer"})


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, provider = urlsplit(self.path), self.server
        if url.path == "/authorization":
            return self.answer(302, {}, Location=provider.authorize(dict(parse_qsl(url.query))))
        documents = {
            "/.well-known/openid-configuration": provider.discovery(),
            "/keys": {"keys": [provider.key.as_dict(private=False)]},
            "/userinfo": {"sub": provider.claims.get("sub")} | provider.userinfo,
        }
        return self.answer(200 if url.path in documents else 404, documents.get(url.path))

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        self.answer(*self.server.redeem(form, self.headers["Authorization"]))

    def answer(self, status, body, **headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Type": "application/json"}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
