"""Debian's nginx and Exim, each on a loopback port and with all its files in one folder."""

import contextlib
import email.policy
import os
import pwd
import shutil
import ssl
import tempfile
from pathlib import Path

import trustme

from ripresa_cli.local.processes import Process, free_port
from ripresa_cli.local.stack import wait_until_listening
from tests.support.shell import ROOT
from tests.support.waiting import until

PROGRAMS = ROOT / ".venv/servers/usr/sbin"

# What Debian's own nginx.conf has around a site, as far as it bears on one.
NGINX = """
daemon off; master_process off; pid {folder}/pid; error_log {folder}/error.log;
events {{}}
http {{
    access_log {folder}/access.log;
    gzip on;
    client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
    uwsgi_temp_path {folder}; scgi_temp_path {folder};
    {site}
}}
"""

# It has no transport but the folder, so nothing can leave the machine.
EXIM = """
primary_hostname = mail.example.com
exim_path = {folder}/exim4
exim_user = {user.pw_uid}
exim_group = {user.pw_gid}
spool_directory = {folder}/spool
log_file_path = {folder}/%slog
keep_environment =
local_interfaces = 127.0.0.1.{port}
notifier_socket =
host_lookup =
tls_certificate = {folder}/tls.pem
acl_smtp_rcpt = recipient
acl_smtp_data = content

begin acl
recipient:
  require encrypted = *
          authenticated = *
  deny    local_parts = gone
          message = no such mailbox
  accept
content:
  require verify = header_syntax
          verify = header_names_ascii
  deny    condition = ${{if > {{$max_received_linelength}}{{998}}}}
  accept

begin routers
everyone:
  driver = accept
  transport = folder

begin transports
folder:
  driver = appendfile
  directory = {folder}/mail
  maildir_format
  envelope_to_add

begin authenticators
plain:
  driver = plaintext
  public_name = PLAIN
  server_prompts = :
  server_condition = ${{if eq{{$auth2 $auth3}}{{ripresa password}}}}
"""


class Servers(contextlib.ExitStack):
    def __init__(self):
        super().__init__()
        # Not under pytest's folder, which only its owner may enter: Exim does not deliver as root.
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.authority, self._certificate = self.folder / "ca.pem", self.folder / "tls.pem"
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.authority)
        issued = authority.issue_cert("localhost", "127.0.0.1")
        issued.private_key_and_cert_chain_pem.write_to_path(self._certificate)
        self.tls = ssl.create_default_context(cafile=self.authority)

    def nginx(self, console_address):
        """With deploy/nginx.conf, changed only in its names and ports. Gives its two URLs."""
        plain, secure = free_port(), free_port()
        site = (ROOT / "deploy/nginx.conf").read_text()
        for theirs, ours in {
            "listen 80": f"listen 127.0.0.1:{plain}",
            "listen 443": f"listen 127.0.0.1:{secure}",
            "https://flows.example.com": f"https://localhost:{secure}",
            "flows.example.com": "localhost",
            "127.0.0.1:7478": console_address,
            "/etc/ssl/ripresa/fullchain.pem": self._certificate,
            "/etc/ssl/ripresa/key.pem": self._certificate,
            "/var/log/nginx": self.folder,
        }.items():
            assert theirs in site
            site = site.replace(theirs, str(ours))
        (file := self.folder / "nginx.conf").write_text(NGINX.format(folder=self.folder, site=site))
        self._start([PROGRAMS / "nginx", "-c", file], secure)
        return f"http://localhost:{plain}", f"https://localhost:{secure}"

    def nginx_logs(self):
        return "".join(file.read_text() for file in self.folder.glob("*.log"))

    def exim(self):
        """It wants STARTTLS and a login, and refuses a malformed mail. Gives its URL."""
        port, is_root = free_port(), os.geteuid() == 0
        user = pwd.getpwnam("nobody") if is_root else pwd.getpwuid(os.geteuid())
        file = self.folder / "exim.conf"
        file.write_text(EXIM.format(folder=self.folder, user=user, port=port))
        for path in (self.folder, file):
            os.chown(path, user.pw_uid, user.pw_gid)
        program = shutil.copy(PROGRAMS / "exim4", self.folder)
        account = f"{user.pw_uid}:{user.pw_gid}" if is_root else ""
        self._start([program, "-C", file, "-bdf", "-odi"], port, account=account)
        return f"smtp://ripresa:password@127.0.0.1:{port}"

    def mail_to(self, address, subject):
        """Waits for it to be delivered."""

        def look():
            for file in self.folder.glob("mail/new/*"):
                mail = email.message_from_bytes(file.read_bytes(), policy=email.policy.default)
                if mail["envelope-to"] == address and subject in mail["subject"]:
                    return mail
            return None

        return until(look)

    def _start(self, command, port, **options):
        process = Process(list(map(str, command)), cwd=self.folder, **options)
        self.callback(process.stop)
        wait_until_listening(f"127.0.0.1:{port}", process)
