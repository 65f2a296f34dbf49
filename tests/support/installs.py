"""The work tree as a git repository elsewhere, and private copies of Hermes to install it into, all offline."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from support.environments import ROOT, bare_hermes, wheelhouse


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def project_files():
    """As they are now, committed or not."""
    listed = run("git", "-c", f"safe.directory={ROOT}", "ls-files", "-zco", "--exclude-standard", cwd=ROOT)
    return [Path(name) for name in listed.split("\0") if (ROOT / name).is_file()]


def _copy_project(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)


def unpacked_wheel(scratch):
    """The folder that holds the contents of a wheel of the work tree. Built from a copy, since setuptools litters."""
    _copy_project(scratch / "source", (name for name in project_files() if name.parts[0] != "tests"))
    run(
        sys.executable, "-c", "from setuptools.build_meta import build_wheel; build_wheel('..')", cwd=scratch / "source"
    )
    shutil.unpack_archive(next(scratch.glob("*.whl")), scratch / "site", "zip")
    return scratch / "site"


def make_repository(folder):
    _copy_project(folder, project_files())
    for command in (["init"], ["add", "."], ["commit", "-m", "The work tree"]):
        run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *command, cwd=folder)
    return folder


def copy_bare_hermes(folder):
    source = bare_hermes().resolve()
    shutil.copytree(source, folder, symlinks=True)
    script = folder / "bin" / "hermes"
    script.write_text(script.read_text().replace(str(source), str(folder)))
    assert str(folder) in script.read_text(), "The copy would run, and install into, the shared environment."
    return folder


def offline_environment(scratch):
    """In which pip and uv are at hand, and know only the wheelhouse."""
    (scratch / "bin").mkdir(parents=True)
    (scratch / "bin" / "uv").symlink_to(Path(sys.prefix, "bin", "uv"))
    (scratch / "uv.toml").write_text(f'no-index = true\nno-cache = true\nfind-links = ["{wheelhouse()}"]\n')
    return {
        "PATH": os.pathsep.join([str(scratch / "bin"), os.defpath]),
        "HOME": str(scratch),
        "UV_CONFIG_FILE": str(scratch / "uv.toml"),
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(wheelhouse()),
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    }


def pip(venv, *arguments, env):
    """Run from its wheel, so that the environment stays without pip."""
    (wheel,) = wheelhouse().glob("pip-*.whl")
    return run(venv / "bin" / "python", wheel / "pip", *arguments, env=env, cwd=venv)


def served_tokens(model):
    return sum(e.reply.usage.prompt + e.reply.usage.completion for e in model.exchanges if e.reply.status == 200)
