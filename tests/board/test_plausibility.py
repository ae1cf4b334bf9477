import pytest

import artbench
from artbench.base.digests import digest_of
from artbench.plugins.registry import find_model
from artbench.protocol.folds import FOLDS
from board.forgery import fold_record, forge, guesses, make_result, with_predictions

SWIN_T = find_model("swin_t").spec


def reasons_of(verdict):
    assert (verdict.problems, verdict.standing) == ([], "pending")
    return " ".join(verdict.reasons)


def accept(board, text):
    file = board / "accepted.toml"
    file.write_text(f"{text}\n{file.read_text()}")


def in_every_fold(changes):
    return {f"folds.{fold}.{path}": value for fold in FOLDS for path, value in changes.items()}


@pytest.mark.parametrize(
    ("accuracy", "cover_up"),
    [
        (1.0, {}),
        (0.8, {}),
        (0.2, {}),  # a rival's model, made to look bad
        (1.0, {"trials.0.validation_accuracy": 1.0}),
        (1.0, {"curves.validation_accuracy": [1.0] * 12}),
        (1.0, {"trials.0.validation_accuracy": 1.0, "curves.validation_accuracy": []}),
        (1.0, {"trials.0.validation_accuracy": None}),
    ],
)
def test_a_test_score_far_from_its_own_validation_is_pending(result, judge, accuracy, cover_up):
    with_predictions(forge(result, in_every_fold(cover_up)), guesses(0, accuracy))
    assert "too far from its validation accuracy" in reasons_of(judge(result))


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        ({"trials.0.validation_accuracy": 47 / 60}, "not a share of its validation images"),
        ({"validation_images": 60, "train_images": -12}, "too many validation images"),
        ({"validation_images": 3, "train_images": 45}, "or too few"),
        ({}, "too far from its validation accuracy"),
    ],
)
def test_full_data_answers_under_a_small_fraction_are_pending(result, judge, record, reason):
    folds = [fold_record(fold, 1.0, 1 / 3, fraction=0.1) for fold in FOLDS]
    honest = with_predictions(forge(result, {"fraction": 0.1, "folds": folds}), guesses(0, 0.4))
    assert judge(honest).standing == "official"
    forged = with_predictions(forge(honest, in_every_fold(record)), guesses(0, 0.8))
    assert reason in reasons_of(judge(forged))


@pytest.mark.parametrize(
    ("model", "changes", "reason"),
    [
        ("resnet18", {"model_details.parameters": 1}, "resnet18 has 11,176,512"),
        ("resnet18", {"model_details.parameters": 10_500_000}, "resnet18 has 11,176,512"),
        ("resnet18", {"model_details.width": 64}, "that of resnet18 is 512"),
        ("resnet18", {"model_details.summary": "Swin-B"}, "describes resnet18 as 'Swin-B'"),
        ("resnet18", {"trained_parameters": 1}, "its head alone"),
        ("resnet18", {"model": "timm:resnet18.a1_in1k", "model_details.parameters": 1}, "resnet18 has"),
        ("resnet18", {"model": "hf:a/small", "model_details.parameters": 2_000_000}, "resnet18 has"),
        ("acme/net", {"model_details.parameters": 1}, "1 parameters for 8 features"),
        ("acme/net", {"model_details.parameters": -1, "model_details.width": -2}, "-1 parameters"),
        ("acme/net", {"model_details.parameters": 1, "model_details.width": 1}, "1 parameters for 1 features"),
        ("acme/net", {"model": "acme/ResNet-50"}, "resnet50 has"),
        ("swin_t", {"model": "artbench/swin_b"}, "under its bare name"),
        ("swin_t", {"model": "zoo/swin_t"}, "under its bare name"),
        ("swin_t", {"model": "acme/swin_b"}, "named after swin_b, and has the weights of swin_t"),
        ("swin_t", {"model": "hf:artbench/swin_b@main"}, "named after swin_b"),
        ("swin_t", {"model": "./net.py:Swin-B"}, "named after swin_b"),
        ("swin_t", {"optimizer": "Artbench/adam"}, "its optimizer is named"),
        ("resnet18", {"created": "2000-01-01T00:00:00+00:00"}, "its date"),
        ("resnet18", {"created": "9999-01-01T00:00:00+00:00"}, "its date"),
        ("resnet18", {"created": "2027-01-02T00:00:00"}, "its date"),
        ("resnet18", {"created": ""}, "its date"),
    ],
)
def test_a_false_size_name_or_date_is_pending(tmp_path, judge, model, changes, reason):
    folder = make_result(tmp_path / "r", model)
    assert judge(folder).standing == "official"
    assert reason in reasons_of(judge(forge(folder, changes)))


@pytest.mark.parametrize(
    ("model", "changes"),
    [
        ("resnet18", {"model": "timm:hf-hub:timm/resnet18.a1_in1k"}),
        ("clip_b_32", {"model": "open_clip:ViT-B-32/openai", "model_details.parameters": 87_849_216}),
        ("acme/net", {"model": "dino/resnet50", "model_details.parameters": 23_508_032}),
    ],
)
def test_a_built_in_network_may_come_from_elsewhere(tmp_path, judge, model, changes):
    assert judge(forge(make_result(tmp_path / "r", model), changes)).standing == "official"


def test_the_maintainer_can_accept_one_implausible_result(result, board, judge):
    digest = artbench.load_result(forge(result, {"created": "1970-01-01T00:00:00+00:00"})).digest
    assert digest in reasons_of(judge(result))
    accept(board, f'results = ["{digest}"]')
    assert judge(result).standing == "official"
    assert judge(forge(result, {"model_details.parameters": 1})).standing == "pending"


@pytest.mark.parametrize("name", ["swin_b", "timm:swin_base_patch4_window7_224.ms_in22k_ft_in1k"])
def test_unpinned_weights_wait_for_the_maintainer(tmp_path, board, judge, name):
    folder = forge(make_result(tmp_path / "r", name), {"model_details.weights.digest": digest_of("real")})
    assert digest_of("real") in reasons_of(judge(folder))
    accept(board, f'models.swin_b.weights = ["{digest_of("real")}"]')
    assert judge(folder).standing == "official"
    assert "neither pinned" in reasons_of(judge(forge(folder, {"model_details.weights.digest": SWIN_T.weights.sha256})))
