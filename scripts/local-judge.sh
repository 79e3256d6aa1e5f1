#!/bin/sh
# Judge a few pairs with a real model: SmolLM2 1.7B, served by llama.cpp. Fails unless every case gets a verdict.
# Arguments go to `pairwise compare`. What it installs is kept in LOCAL_JUDGE_DIR.
set -eu

dir=${LOCAL_JUDGE_DIR:-.venv/local-judge}
model=$dir/smollm2-1.7b.gguf
PATH=$PATH:$dir/llama/bin
mkdir -p "$dir"

if ! command -v llama-server >/dev/null; then
    if ! command -v micromamba >/dev/null; then
        echo "There is no llama-server on PATH. Install llama.cpp, or micromamba, which this then installs it with." >&2
        exit 1
    fi
    micromamba create --yes --quiet --prefix "$(cd "$dir" && pwd)/llama" --channel conda-forge 'llama.cpp=*=cpu*'
fi

if [ ! -f "$model" ]; then
    .venv/bin/python -m venv "$dir/tools"
    "$dir/tools/bin/python" -m pip install --quiet --disable-pip-version-check gguf huggingface_hub
    "$dir/tools/bin/hf" download HuggingFaceTB/SmolLM2-1.7B-Instruct --local-dir "$dir/checkpoint" \
        config.json tokenizer.json tokenizer_config.json model.safetensors
    "$dir/tools/bin/python" scripts/smollm2_to_gguf.py "$dir/checkpoint" "$model.part"
    mv "$model.part" "$model"
    rm -r "$dir/checkpoint"
fi

llama-server --model "$model" --host 127.0.0.1 --port 0 --ctx-size 4096 --parallel 1 --threads "${THREADS:--1}" \
    >"$dir/server.log" 2>&1 &
server=$!
trap 'kill $server 2>/dev/null' EXIT
trap 'exit 130' INT TERM
until url=$(grep -so 'listening on http://[0-9.:]*' "$dir/server.log"); do
    kill -0 $server 2>/dev/null || { cat "$dir/server.log" >&2; exit 1; }
    sleep 1
done

for side in old new; do
    head -n "${PAIRS:-3}" "examples/data/$side.jsonl" >"$dir/$side.jsonl"
done
rm -rf "$dir/runs"
.venv/bin/pairwise compare "$dir/old.jsonl" "$dir/new.jsonl" --store-dir "$dir/runs" --run-id local \
    --judge-model smollm2 --judge-url "${url#listening on }/v1" --price smollm2=0,0 --concurrency 1 \
    --criterion "Which answer states the fact that was asked for?" "$@"
.venv/bin/python -c '
import json, sys
sys.exit(bool(json.load(open(sys.argv[1]))["failures"]) and "Some cases got no verdict.")' "$dir/runs/local.json"
