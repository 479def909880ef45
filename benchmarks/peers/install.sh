#!/usr/bin/env bash
# Installs COMET, TransQuest and OpusFilter, each in an environment of its own under the folder given.
# They pin libraries that have no build for the latest Python. Set PYTHON to name a Python 3.11.
set -euo pipefail
folder=${1:?usage: install.sh FOLDER}
install() {
  "${PYTHON:-python3.11}" -m venv "$folder/$1"
  "$folder/$1/bin/pip" install --quiet "${@:2}"
}
install comet torch==2.13.0 unbabel-comet==2.2.7 'setuptools<81'
install transquest torch==2.13.0 transquest==1.1.1 transformers==4.39.3 'setuptools<81'
install opusfilter 'opusfilter[eflomal]==3.3.1' py3langid==0.3.0
