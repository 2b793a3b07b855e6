"""The bundled weights the usual way: PyTorch and MONAI's sliding window at the paper's stride. Needs `monai`.

Usage: monai_peer.py INPUT OUTPUT PART PARTS
"""

import sys
from pathlib import Path

import torch
from monai.inferers import sliding_window_inference
from PIL import Image

from defnet_deploy.imaging.canvas import prepare
from defnet_deploy.model.folder import BUNDLED_FOLDER, load_model
from defnet_deploy.network.weights import load_network


@torch.inference_mode()
def main(inputs, output, part, parts):
    torch.set_num_threads(1)
    model = load_model(BUNDLED_FOLDER)
    network = load_network(model).to(memory_format=torch.channels_last)
    Path(output).mkdir(exist_ok=True)
    for path in sorted(Path(inputs).iterdir())[int(part) :: int(parts)]:
        canvas = prepare(path, model.description.preprocessing)
        pixels = torch.tensor(canvas.pixels, dtype=torch.float32)[None, None]
        probability = sliding_window_inference(pixels, (64, 64), 32, lambda x: network(x).sigmoid(), overlap=0.75)
        mask = canvas.to_mask(probability[0, 0].numpy() * canvas.inside, model.description.threshold)
        Image.fromarray(mask).save(Path(output, f"{path.name}.png"))


if __name__ == "__main__":
    main(*sys.argv[1:])
