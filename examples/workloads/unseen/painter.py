"""A diffusion transformer of Diffusers behind Tornado. It fills the GPU. Usage: painter.py PORT"""

import asyncio
import sys

import diffusers
import torch
import tornado.web

IMAGES, SIDE, STEPS = 24, 64, 2


class Painter(tornado.web.RequestHandler):  # type: ignore[misc]
    def initialize(self, model: diffusers.DiTTransformer2DModel) -> None:
        self.model, self.scheduler = model, diffusers.DDIMScheduler()
        self.scheduler.set_timesteps(STEPS)

    def post(self) -> None:
        latents = torch.randn(IMAGES, 4, SIDE, SIDE, device="cuda", dtype=torch.bfloat16)
        labels = torch.randint(1000, (IMAGES,), device="cuda")
        for step in self.scheduler.timesteps:
            noise = self.model(latents, step.expand(IMAGES).cuda(), labels).sample
            latents = self.scheduler.step(noise, step, latents).prev_sample
        self.write(latents.view(torch.uint8).cpu().numpy().tobytes()[:4096])


async def main() -> None:
    with torch.device("cuda"):
        model = diffusers.DiTTransformer2DModel(attention_head_dim=64, num_layers=4, sample_size=SIDE)
    model = model.bfloat16().eval().requires_grad_(False)
    tornado.web.Application([("/paint", Painter, {"model": model})]).listen(int(sys.argv[1]), "127.0.0.1")
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main())
