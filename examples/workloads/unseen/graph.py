"""GraphSAGE of PyTorch Geometric on Gunicorn's threads. Requests differ in cost. Usage: see workloads.yaml"""

import random

import torch
import torch_geometric
import werkzeug

NODES, EDGES, FEATURES = 1_000_000, 16_000_000, 256


def application() -> object:
    with torch.device("cuda"):
        edges, features = torch.randint(NODES, (2, EDGES)), torch.randn(NODES, FEATURES)
        model = torch_geometric.nn.GraphSAGE(FEATURES, 512, 2, 16).eval().requires_grad_(False)

    def classify(_: werkzeug.Request) -> werkzeug.Response:
        seeds = torch.randint(NODES, (random.randint(20, 400),)).cuda()
        nodes, near, places, _ = torch_geometric.utils.k_hop_subgraph(seeds, 2, edges, True, NODES)
        return werkzeug.Response(str(model(features[nodes], near)[places].argmax(dim=1).tolist()))

    return werkzeug.Request.application(classify)
