"""A certificate authority as people make one by hand. It lacks extensions that strict checking asks for."""

import ssl
import subprocess

from tests.support.programs import need


def plain_authority(folder):
    """The authority's certificate, and a file with a key and a certificate for 127.0.0.1."""

    def openssl(command):
        subprocess.run([need("openssl"), *command.split()], cwd=folder, check=True, capture_output=True)

    key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    (folder / "names").write_text("subjectAltName=IP:127.0.0.1")
    openssl(f"req -x509 {key} -subj /CN=authority -keyout ca.key -out ca.pem")
    openssl(f"req {key} -subj /CN=server -keyout own.key -out own.csr")
    openssl("x509 -req -in own.csr -CA ca.pem -CAkey ca.key -CAcreateserial -extfile names -out own.crt")
    (folder / "own.pem").write_text((folder / "own.key").read_text() + (folder / "own.crt").read_text())
    return folder / "ca.pem", folder / "own.pem"


def server_context(own):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(own)
    return context
