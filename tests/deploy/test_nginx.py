import pytest

from fedgrav.deploy.nginx import check_nginx


def test_an_nginx_without_limit_req_is_named_at_the_start(program, tmp_path, monkeypatch):
    program("nginx")
    check_nginx()
    light = tmp_path / "nginx"
    light.write_text("#!/bin/sh\necho 'configure arguments: --without-http_limit_req_module' >&2")
    light.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(
        ValueError, match=r"without the limit_req module.*install the package nginx"
    ):
        check_nginx()
