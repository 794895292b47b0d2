#!/bin/bash
# Runs inside the booted root of `check.sh service`, where the .deb is installed and has one model.
exec >/var/log/service_test.log 2>&1
set -eu
trap 'echo "FAILED: $BASH_COMMAND"; journalctl --no-pager -u ridge' ERR

main_process() { systemctl show --value -p MainPID ridge; }

answers() {
  curl --silent --fail --retry 30 --retry-delay 1 --retry-all-errors "localhost:$1/v1/chat/completions" --json '{
    "model": "hf:HuggingFaceTB/SmolLM2-135M-Instruct", "temperature": 0, "max_tokens": 16,
    "messages": [{"role": "user", "content": "What is the capital of France?"}]}' | grep -q Paris
}

[[ -z $(systemd-analyze verify --man=no ridge.service 2>&1) ]]
systemd-analyze security --offline=yes ridge.service | tail -n 1
[[ $(systemctl is-enabled ridge) == disabled && $(main_process) == 0 ]]

systemctl enable --now ridge
answers 8080
[[ $(stat -c %U "/proc/$(main_process)") == ridge ]]
grep -q '^Seccomp:.2' "/proc/$(main_process)/status"

echo 'RIDGE_ARGS="--port 8099"' >>/etc/default/ridge
before=$(main_process)
dpkg --install /packages/*.deb >/dev/null
[[ $(main_process) != "$before" ]]
answers 8099

touch /var/lib/ridge/own.gguf
dpkg --remove ridge >/dev/null
[[ $(main_process) == 0 && -e /etc/default/ridge ]]
dpkg --purge ridge
[[ $(ls -A /var/lib/ridge) == own.gguf && ! -L /etc/systemd/system/multi-user.target.wants/ridge.service ]]
echo 'The service passed.'
