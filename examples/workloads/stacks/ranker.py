"""A JAX model that scores candidates, behind FastAPI. Usage: ranker.py PORT"""

import sys

import fastapi
import jax
import jax.numpy as jnp
import numpy
import uvicorn

CANDIDATES, FEATURES, WIDTH, LAYERS = 2048, 64, 4096, 10


def score(weights: list[jax.Array], candidates: jax.Array) -> jax.Array:
    values = candidates.astype(jnp.bfloat16)
    for weight in weights:
        values = jax.nn.silu(values @ weight)
    return jax.lax.top_k(values.sum(axis=1), 10)[1]


def main() -> None:
    shapes = [(FEATURES, WIDTH)] + [(WIDTH, WIDTH)] * LAYERS
    weights = [
        jax.random.normal(jax.random.key(n), shape, jnp.bfloat16) / 40 for n, shape in enumerate(shapes)
    ]
    candidates, compiled = numpy.random.rand(CANDIDATES, FEATURES).astype(numpy.float32), jax.jit(score)

    async def rank() -> dict[str, object]:
        return {"best": compiled(weights, candidates).tolist()}

    app = fastapi.FastAPI()
    app.add_api_route("/rank", rank, methods=["POST"])
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="error")


if __name__ == "__main__":
    main()
