#!/bin/bash
# Installs the project on a node: `install.sh head` or `install.sh worker`.
# The head resolves the versions and lists them in versions.txt, which Ray copies to the workers.
set -euo pipefail
cd ~/segfront

pip() { venv/bin/python -m pip --disable-pip-version-check "$@"; }
pip --version &>/dev/null || python3 -m venv venv
python="# $(venv/bin/python --version)"

if [ "$1" = head ]; then
    pip install --editable "./code[cluster]"
    { echo "$python" && pip freeze --exclude segfront; } >versions.txt
    cp versions.txt venv/installed.txt
    line='[ ! -f ~/segfront/code/cluster/env.sh ] || source ~/segfront/code/cluster/env.sh'
    grep -qsxF "$line" ~/.bashrc || printf '\n%s\n' "$line" >>~/.bashrc
# The two are equal if this worker is up to date, or shares its home folder with the head.
elif ! cmp -s versions.txt venv/installed.txt; then
    wanted=$(head -n 1 versions.txt)
    if [ "$python" != "$wanted" ]; then
        echo "$(hostname) has ${python#\# } but the head has ${wanted#\# }, and Ray needs the" \
            "same. Create ~/segfront/venv here with that version's \`python -m venv\`." >&2
        exit 1
    fi
    pip install --no-deps --requirement versions.txt --editable ./code
    cp versions.txt venv/installed.txt
fi
