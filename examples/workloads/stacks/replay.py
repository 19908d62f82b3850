"""Trains a ResNet-50 on random images, with each whole step replayed as one CUDA graph."""

import itertools

import torch
import torchvision


def main() -> None:
    model = torchvision.models.resnet50().cuda().to(memory_format=torch.channels_last)
    optimiser = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
    images = torch.randn(96, 3, 224, 224, device="cuda").to(memory_format=torch.channels_last)
    labels = torch.randint(1000, (96,), device="cuda")

    def step() -> torch.Tensor:
        optimiser.zero_grad()
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
            loss = torch.nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimiser.step()
        return loss.detach()

    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        loss = step()
    for count in itertools.count():
        images.normal_()
        graph.replay()
        if count % 2 == 0:
            print(f"step {count}: loss {loss.item():.3f}", flush=True)


if __name__ == "__main__":
    main()
