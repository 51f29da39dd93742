"""The built wheel, in a new environment with the newest dependencies that it allows."""

import re
import shutil
import subprocess
import sys

import pytest
import yaml
from conftest import ROOT
from recipes import TRAINING
from tones import sentences, tiny_config, write_corpus

pytestmark = pytest.mark.slow
UV = ROOT / ".tools/uv/bin/uv"


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    listed = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0")
    for name in filter(None, listed):  # a copy, so that building leaves nothing in the checkout
        (folder / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / "source" / name, follow_symlinks=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UV_NATIVE_TLS", "true")
        subprocess.run(
            [UV, "-q", "build", "--wheel", "-p", sys.executable, "source"], cwd=folder, check=True
        )
        subprocess.run([UV, "-q", "venv", "-p", sys.executable, "env"], cwd=folder, check=True)
        [wheel] = folder.glob("source/dist/*.whl")
        subprocess.run([UV, "-q", "pip", "install", "-p", "env", wheel], cwd=folder, check=True)
    shutil.rmtree(folder / "source")
    # A PATH with no compiler, no sclite and no MFA.
    (folder / "path").mkdir()
    for program in ("bash", "dirname"):
        (folder / "path" / program).symlink_to(shutil.which(program))

    def run(*command):
        variables = {"PATH": f"{folder}/env/bin:{folder}/path", "HOME": str(folder)}
        return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)

    yield folder, run
    shutil.rmtree(folder / "env")


def test_a_recipe_from_the_wheel_trains_decodes_and_scores(environment):
    folder, run = environment
    assert run("chunkwise", "recipe", "own", "mine").returncode == 0
    write_corpus(folder / "corpus", sentences(80))
    recipe = ["mine/run.sh", "--corpus", folder / "corpus", "--token_type", "word"]
    for joiner in ("chat", "rnnt", "chunkwise_aligner"):
        config = tiny_config(joiner) | TRAINING | {"max_epoch": 2}
        if joiner == "chunkwise_aligner":
            config["joiner_conf"]["targets"] = "ctc"
        (folder / f"mine/{joiner}.yaml").write_text(yaml.safe_dump(config))
        result = run(*recipe, "--asr_config", f"{joiner}.yaml", "--asr_tag", joiner)
        assert result.returncode == 0, result.stderr
        assert float(re.search(r"\|decode/test.*", result.stdout)[0].split("|")[8]) < 30
    assert "apt-get install sctk" in result.stderr
    assert run("chunkwise", "compare", "mine/exp/asr_rnnt", "mine/exp/asr_chat").returncode == 0


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        (["export", ROOT / "tests/data/tones_format1.zip", "-o", "x.zip"], "pip install 'onnx"),
        (["align", "set", "--source", "mfa", "-o", "x.ctm"], "montreal-forced-aligner"),
        (
            ["align", "set", "--source", "ctc", "--from", "a/b", "-o", "x.ctm"],
            "install 'transformers",
        ),
    ],
)
def test_a_missing_part_is_met_with_its_install_command(environment, command, advice):
    folder, run = environment
    if not (folder / "set").exists():
        write_corpus(folder / "set", ["DO"])
    result = run("chunkwise", *command)
    assert result.returncode == 1 and advice in result.stderr and "Traceback" not in result.stderr
