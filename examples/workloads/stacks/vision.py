"""A ConvNeXt of timm behind LitServe, which runs it in a worker process. Usage: vision.py PORT"""

import sys

import litserve


class Classifier(litserve.LitAPI):  # type: ignore[misc]
    def setup(self, device: str) -> None:
        import timm
        import torch

        with torch.device(device):
            self.model = timm.create_model("convnext_small").half().eval().requires_grad_(False)
        self.photos = torch.randint(256, (16, 3, 224, 224), dtype=torch.uint8)

    def predict(self, _: object) -> dict[str, object]:
        return {"labels": self.model(self.photos.cuda().half() / 255).argmax(dim=1).tolist()}


if __name__ == "__main__":
    server = litserve.LitServer(Classifier(), accelerator="cuda", devices=1)
    server.run(host="127.0.0.1", port=int(sys.argv[1]), log_level="error", generate_client_file=False)
