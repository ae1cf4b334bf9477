"""Tiny random models, published as their libraries publish them."""

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from plugins.helpers import unsettled

SIZE = 32
MEAN, STD = (0.4, 0.5, 0.6), (0.2, 0.3, 0.25)
LAYERS = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
VISION = LAYERS | {"intermediate_size": 24, "image_size": SIZE, "patch_size": 8}
WORDS = ["<pad>", "<unk>", "a", "picture", "of", "red", "green", "blue", ".", "<end>"]
TEXT = LAYERS | {"intermediate_size": 24, "vocab_size": len(WORDS), "max_position_embeddings": 12}
TEXT |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": len(WORDS) - 1}
STAGES = {"hidden_sizes": [8, 16], "depths": [1, 1]}
CONFIGS = {
    "ViT": VISION,
    "DeiT": VISION,
    "ViTMAE": VISION,
    "IJepa": VISION,
    "Dinov2": LAYERS | {"image_size": 2 * SIZE, "patch_size": 8},
    "Swin": {"image_size": SIZE, "embed_dim": 8, "depths": [1, 1], "num_heads": [1, 2], "window_size": 2},
    "ResNet": STAGES | {"embedding_size": 8},
    "ConvNext": STAGES | {"num_stages": 2},
    "CLIP": {"vision_config": VISION, "text_config": TEXT, "projection_dim": 12},
    "Siglip": {"vision_config": VISION, "text_config": TEXT},
    "Bert": TEXT,
}


def publish(server, kind, repository="museum/tiny", processor=None, shard="1GB", **arguments):
    """`kind` is a class of transformers'."""
    torch.manual_seed(0)
    kind, folder = getattr(transformers, kind), server.root / repository
    settings = CONFIGS[kind.config_class.__name__.removesuffix("Config")]
    model = unsettled(kind(kind.config_class(**settings), **arguments)).eval()
    model.save_pretrained(folder, max_shard_size=shard)
    square = {"height": SIZE, "width": SIZE}
    (processor or transformers.ViTImageProcessor(size=square, image_mean=MEAN, image_std=STD)).save_pretrained(folder)
    (folder / "README.md").write_text("---\nlicense: mit\n---\n")
    if "text_config" in settings:
        tokenizer().save_pretrained(folder)
    return model


def tokenizer():
    words = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    words.post_processor = processors.TemplateProcessing("$A <end>", special_tokens=[("<end>", len(WORDS) - 1)])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>")
