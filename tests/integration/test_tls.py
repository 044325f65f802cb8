import pytest
import trustme

import ripresa
from ripresa.tls import Tls
from ripresa_cli.local.processes import free_port
from ripresa_cli.local.stack import wait_until_listening
from tests.support.flows import chain, delay
from tests.support.shell import Shell


def issue(authority, name, folder):
    certificate = authority.issue_cert(name)
    certificate.cert_chain_pems[0].write_to_path(folder / f"{name}.pem")
    certificate.private_key_pem.write_to_path(folder / f"{name}.key")
    return str(folder / f"{name}.pem"), str(folder / f"{name}.key")


@pytest.mark.parametrize("mutual", [False, True])
def test_the_worker_the_client_and_the_command_line_speak_tls(rig, tmp_path, mutual):
    (authority := trustme.CA()).cert_pem.write_to_path(ca := str(tmp_path / "ca.pem"))
    certificate, key = issue(authority, "127.0.0.1", tmp_path)
    own = issue(authority, "caller", tmp_path) if mutual else ("", "")
    engine = rig.engine(
        wait=False,
        tls_cert=certificate,
        tls_key=key,
        tls_client_ca=ca if mutual else "",
        inline_delay_seconds=0.01,
    )
    settings = {"tls_ca": ca, "tls_client_cert": own[0], "tls_client_key": own[1]}
    rig.worker(**settings)
    with ripresa.Client(engine.address, token := rig.token(), tls=Tls(ca, *own)) as client:
        assert client.wait(client.run(chain(pause=delay(0.02))), timeout=30).state == "succeeded"
    assert "succeeded" in Shell(tmp_path, address=engine.address, token=token, **settings)("runs")

    trustme.CA().cert_pem.write_to_path(other_ca := str(tmp_path / "other.pem"))
    strangers = [Tls(ca), Tls(ca, *issue(trustme.CA(), "stranger", tmp_path))] * mutual
    for wrong in [Tls(), Tls(other_ca, *own), *strangers]:
        with (
            ripresa.Client(engine.address, token, tls=wrong, patience=0.1) as client,
            pytest.raises(ripresa.Unavailable),
        ):
            client.run(chain())


def test_plaintext_beyond_loopback_must_be_asked_for(tmp_path):
    arguments = ["--database-url", "host=/nowhere", "--address", f"0.0.0.0:{free_port()}"]
    assert "in the clear" in Shell(tmp_path)("engine", *arguments, status=1)
    assert "cannot use the database" in Shell(tmp_path)(
        "engine", *arguments, "--plaintext", status=1
    )
    assert [
        bool(Tls().credentials(f"{host}:1")) for host in ("localhost", "[::1]", "example.com")
    ] == [False, False, True]
    assert Tls(plaintext=True).credentials("example.com:1") is None


def test_a_failure_of_tls_names_its_cause(rig, tmp_path):
    (authority := trustme.CA()).cert_pem.write_to_path(ca := str(tmp_path / "ca.pem"))
    trustme.CA().cert_pem.write_to_path(other_ca := str(tmp_path / "other.pem"))
    certificate, key = issue(authority, "other.example", tmp_path)
    secure, plain = rig.engine(wait=False, tls_cert=certificate, tls_key=key), rig.engine()
    wait_until_listening(secure.address, secure)
    for engine, tls, cause in [
        (secure, Tls(ca), "for another name"),
        (secure, Tls(other_ca), "not trusted"),
        (plain, Tls(ca), "speaks plaintext"),
        (secure, Tls(), "needs TLS"),
    ]:
        with (
            ripresa.Client(engine.address, rig.token(), tls=tls, patience=0.1) as client,
            pytest.raises(ripresa.Unavailable, match=cause),
        ):
            client.run(chain())
