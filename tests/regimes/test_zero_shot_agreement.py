"""With real weights and paintings, zero-shot answers as each library's own code does."""

import shutil
from functools import cache

import numpy as np
import pytest
import torch
from PIL import Image

from artbench.results.signing import signing_key
from artbench.runner.execution import carry_out
from artbench.runner.job import prepare_job
from artbench.runner.options import RunOptions
from artbench.runner.plan import make_plan
from artbench.training.devices import CPU

PROMPT = "a painting in the style of {}."
SIGLIP = "google/siglip2-base-patch16-224"


def open_clips_answers(architecture, files, texts):
    import open_clip

    model, _, prepare = open_clip.create_model_and_transforms(architecture, pretrained="openai")
    embeddings = model.eval().encode_text(open_clip.get_tokenizer(architecture)(texts), normalize=True)
    images = torch.stack([prepare(Image.open(file)) for file in files])
    return torch.cat([model.encode_image(batch) @ embeddings.T for batch in images.split(10)]).argmax(dim=1)


def transformers_answers(repository, files, texts):
    import transformers

    model = transformers.AutoModel.from_pretrained(repository)
    processor = transformers.AutoProcessor.from_pretrained(repository)
    images = [Image.open(file).convert("RGB") for file in files]
    texts = [text.lower() for text in texts]  # as transformers' Siglip2Tokenizer does, which the repository predates
    inputs = processor(text=texts, images=images, padding="max_length", max_length=64, return_tensors="pt")
    batches = inputs["pixel_values"].split(50)
    return torch.cat([model(inputs["input_ids"], batch).logits_per_image for batch in batches]).argmax(dim=1)


@cache
@torch.no_grad()
def own_answers(answer, name, files):
    styles = sorted({file.parent.name for file in files})
    texts = [PROMPT.format(style.replace("_", " ")) for style in styles]
    return {
        f"{file.parent.name}/{file.name}": styles[best]
        for file, best in zip(files, answer(name, files, texts), strict=True)
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "answer", "name"),
    [
        ("clip_b_32", open_clips_answers, "ViT-B-32-quickgelu"),
        ("open_clip:ViT-B-32/openai", open_clips_answers, "ViT-B-32-quickgelu"),
        ("clip_b_16", open_clips_answers, "ViT-B-16-quickgelu"),
        ("siglip2_b_16", transformers_answers, SIGLIP),
        (f"hf:{SIGLIP}", transformers_answers, SIGLIP),
    ],
)
def test_300_paintings_get_the_librarys_own_answers(model, answer, name, real_data, tmp_path):
    files = tuple(sorted((real_data / "wikiart-sample" / "images").glob("*/*"))[::11])
    for file in files:
        (folder := tmp_path / "paintings" / file.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, folder)
    (task := tmp_path / "styles.toml").write_text(f'prompt = "{PROMPT}"\n[source]\nkind = "folder"\npath = "paintings"')
    job = prepare_job(make_plan(RunOptions(task=task, model=model, regime="zero-shot")))
    result = carry_out(job, tmp_path / "results", CPU, signing_key())

    ours, theirs = result.predictions(), own_answers(answer, name, files)
    same = [ours.classes[best] == theirs[image] for image, best in zip(ours.ids, ours.predicted, strict=True)]
    print(f"{model}: {sum(same)} of {len(same)}, accuracy {result.metrics.accuracy.mean:.3f}")
    assert (len(same), result.precision) == (300, "fp32")
    assert np.mean(same) >= 0.99
    assert result.metrics.accuracy.mean > 0.5
