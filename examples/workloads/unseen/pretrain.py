"""Trains a Llama of Transformers in bfloat16, which keeps the GPU near its power limit."""

import itertools

import torch
import transformers


def main() -> None:
    config = transformers.LlamaConfig(num_hidden_layers=4, use_cache=False)
    with torch.device("cuda"):
        model = transformers.LlamaForCausalLM(config).bfloat16()
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)
    for count in itertools.count():
        tokens = torch.randint(config.vocab_size, (8, 1024), device="cuda")
        loss = model(tokens, labels=tokens).loss
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        print(f"step {count}: loss {loss.item():.3f}", flush=True)


if __name__ == "__main__":
    main()
