# Public serving and training stacks, with random weights. They need transformers[serving], sentence-transformers,
# flask, waitress, aiohttp, mosec, lightning, torchvision, litserve, timm, jax and optax. Run prepare.py in this folder first.
class: eager
command: >-
  transformers serve models/chat --continuous-batching --no-cb-use-cuda-graph --cb-max-memory-percent 0.05
  --attn-implementation eager --device cuda:0 --host 127.0.0.1 --port {port} --log-level error
url: http://127.0.0.1:{port}/v1/completions
bodies: eager.jsonl
readyTimeout: 90s
---
class: sentences
command: [python3, sentences.py, "{port}"]
url: http://127.0.0.1:{port}/encode
bodies: sentences.jsonl
readyTimeout: 90s
---
class: speech
command: [python3, speech.py, --address, 127.0.0.1, --port, "{port}", --timeout, "30000", --log-level, error]
url: http://127.0.0.1:{port}/inference
body: {clip: 1}
readyTimeout: 90s
---
class: epochs
command: [python3, epochs.py]
---
class: ranker
command: [env, XLA_PYTHON_CLIENT_PREALLOCATE=false, python3, ranker.py, "{port}"]
url: http://127.0.0.1:{port}/rank
body: {user: 1}
readyTimeout: 90s
---
class: vision
command: [python3, vision.py, "{port}"]
url: http://127.0.0.1:{port}/predict
body: {album: 1}
readyTimeout: 90s
---
class: replay
command: [python3, replay.py]
---
class: mixer
command: [env, XLA_PYTHON_CLIENT_PREALLOCATE=false, python3, mixer.py]
---
class: tagger
command: [python3, tagger.py, "{port}"]
url: http://127.0.0.1:{port}/tag
body: {text: 1}
readyTimeout: 90s
