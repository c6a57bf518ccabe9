import re
from pathlib import Path

import pytest

from fedgrav.cli.commands import fedgrav
from fedgrav.gateway.config import Alert, Config, Ecs, Mqtt, Webhook

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), ROOT / "examples/README.md"]
RUN_PAGES = "README.md", "docs/api.md"

# Commands that go on until they are stopped, with what each says once it is at work.
SERVERS = {"mosquitto": "running", "fedgrav gateway": "watching", "fedgrav dashboard": "is at"}
LINK = "$(grep -ho 'http://[^ ]*token=[0-9a-f]*' *.log)"  # that the dashboard has printed
VISIT = f"import httpx; print(httpx.get('{LINK}', trust_env=False, timeout=60).text)"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def as_typed(number, command):
    """The lines of a script that do what a reader does with the command."""
    if command.startswith("make "):  # these very tests, and the demo, which has its own
        return [f"make --dry-run -C '{ROOT}' {command.removeprefix('make ')}"]
    for start, sign in SERVERS.items():
        if command.startswith(start):
            wait = f"until grep -qs '{sign}' {number}.log; do kill -0 $!; sleep 0.2; done"
            return [f"({command}", f") >{number}.log 2>&1 &", wait]
    return [command]


@pytest.mark.parametrize("page", RUN_PAGES)
def test_the_python_snippets_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert blocks(page, "python")
    exec("\n".join(blocks(page, "python")), {})


def test_the_shell_commands_run(samples, run_offline, program):
    program("make"), program("mosquitto")
    shown = "".join(block for page in RUN_PAGES for block in blocks(page, "sh"))
    commands = ["mosquitto", *shown.replace("\\\n", "").splitlines(), f'python -c "{VISIT}"']
    script = [line for pair in enumerate(commands) for line in as_typed(*pair)]
    printed = run_offline("sh", "-ec", "\n".join(script))

    for words in "3 incidents", "mean of 100", "No readings have come yet":
        assert words in printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def options_of(command):
    yield from (name for parameter in command.params for name in parameter.opts)
    for inner in getattr(command, "commands", {}).values():
        yield from options_of(inner)


def test_the_manual_has_every_option_and_config_key():
    manual = "".join(
        (ROOT / "docs" / page).read_text() for page in ("cli.md", "pages.md", "deployment.md")
    )
    options = {name for name in options_of(fedgrav) if name.startswith("--")} - {"--version"}
    keys = {*Config.model_fields} - {"mqtt", "webhook", "alerts", "ecs"}
    for name, section in {"mqtt": Mqtt, "webhook": Webhook, "alerts": Alert, "ecs": Ecs}.items():
        keys |= {f"{name}.{key}" for key in section.model_fields}

    assert "--position" in options
    assert options | keys <= {*re.findall(r"--[\w-]+", manual), *re.findall(r"`([\w.]+)`", manual)}


@pytest.mark.parametrize("page", ["architecture.md", "methods.md"])
def test_the_source_files_that_are_cited_exist(page):
    cited = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs" / page).read_text())
    assert cited
    assert [name for name in cited if not any((ROOT / "fedgrav").rglob(name))] == []
