"""`cxrstack init`: a new experiment repo, from the files that this package was built with.

Its code is not copied but linked to, so DVC sees an upgrade of the package as a change.
"""

import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import cxrstack
from cxrstack.errors import UserError
from cxrstack.files import is_new_or_empty, write_text

PACKAGE = Path(cxrstack.__file__).resolve().parent
# A wheel has the repo's files beside the package. An editable install has the repo itself.
TEMPLATE = (
    PACKAGE.parents[1] if PACKAGE.parent.name == "src" else PACKAGE.with_name("cxrstack_repo")
)
COPIED = ["dvc.yaml", ".dvcignore", ".gitignore", ".dvc/.gitignore", "mlruns/README.md"]
LINKS = {Path("src/cxrstack"): PACKAGE, Path("stages"): TEMPLATE / "stages"}
QUIET_DVC = "[core]\n    analytics = false\n    check_update = false\n"
README = """\
# A cxrstack experiment

```sh
dvc repro                        # the default recipe on synthetic radiographs
cxrstack run data.path=~/xrays   # or on your own; this also sets up a new clone
mlflow ui
```

The settings are in params.yaml. For research, not for diagnosis.
"""


def create(folder: Path) -> None:
    from cxrstack.pipeline.running import configure

    if not is_new_or_empty(folder):
        raise UserError(f"{folder} is there already, and is not an empty folder: name a new one.")
    if not shutil.which("git"):
        raise UserError("git is not installed, and DVC needs it: install git.")
    shutil.copytree(TEMPLATE / "conf", folder / "conf")
    for name in COPIED:
        write_text(folder / name, (TEMPLATE / name).read_text("utf-8"))
    with chdir(folder):
        write_text(Path(".dvc/config"), QUIET_DVC)  # not copied: a checkout's may name its remote
        write_text(Path("README.md"), README)
        with open(".gitignore", "a") as ignored:
            ignored.writelines(f"/{link}\n" for link in LINKS)
        Path("mlflow.db").symlink_to("mlruns/mlflow.db")
        Path("data").mkdir()
        subprocess.run(["git", "init", "-q"], check=True)
        configure([])
        subprocess.run([sys.executable, "-m", "dvc", "add", "-q", "data"], check=True)
        subprocess.run(["git", "add", "-A"], check=True)


def link_code() -> None:
    """Unless the repo has its own. A clone lacks the links, and a new environment moves them."""
    for link, target in LINKS.items():
        if link.is_symlink() and link.resolve() != target.resolve():
            link.unlink()
        if not link.exists():
            link.parent.mkdir(exist_ok=True)
            link.symlink_to(target)


def refuse_other_code() -> None:
    """DVC would track one copy of the code, while another ran."""
    if (link := next(iter(LINKS))).is_symlink() and link.resolve() != PACKAGE:
        raise UserError(
            f"{link} leads to another installation than the one that is running, {PACKAGE}: "
            "use `cxrstack run`, which links it anew."
        )
