from base64 import b64encode

import bcrypt


def hashed(password, variant="2b", cost=4):
    return f"${variant}{bcrypt.hashpw(password.encode(), bcrypt.gensalt(cost)).decode()[3:]}"


def basic(credentials):
    return {"authorization": f"Basic {b64encode(credentials.encode()).decode()}"}


def set_users(exporter, **passwords):
    """Takes effect at the exporter's next start, or at a reload if it had users before."""
    path = exporter.directory / "web.yml"
    lines = (f"  {user}: {hashed(password)}\r\n" for user, password in passwords.items())
    path.write_text(f"\ufeffbasic_auth_users:\r\n{''.join(lines)}")
    exporter.args = ["--web.config.file", path]
