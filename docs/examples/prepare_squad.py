"""Prepares a question-answering model, its samples and its labels for `opscope study`.

usage: prepare_squad.py QUESTIONS.json FOLDER [--model NAME]

QUESTIONS.json is in SQuAD's format, as XQuAD's files are. The script needs torch, transformers and
onnxscript, and downloads the model. It writes, into FOLDER:

  model.onnx    the model, with an open number of tokens
  calibration/  100 questions, on paragraphs that are not scored
  samples/      the questions on all other paragraphs
  labels.json   their answers
  study.json    f32 against signed and shifted int8, calibrated on 1 sample and on 100
"""

import argparse
import json
import os
import random
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # in case the exporter loads ONNX Runtime

import numpy as np
import torch
import transformers

CALIBRATION_SAMPLES = 100
MOST_TOKENS = 512
# Few lengths mean few plans, and little padding means little wasted time.
LENGTH_STEP = 32

Question = dict[str, Any]


def export(name: str, path: Path) -> None:
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(name).eval()
    names = ["input_ids", "attention_mask"]
    torch.onnx.export(
        model,
        (),
        path,
        kwargs={name: torch.ones(2, 64, dtype=torch.int64) for name in names},
        output_names=["start_logits", "end_logits"],
        dynamic_shapes={name: {0: "batch", 1: "sequence"} for name in names},
    )


def split_questions(path: Path) -> tuple[list[Question], list[Question]]:
    """Whole paragraphs go to calibration, so that no scored text is seen there."""
    articles = json.loads(path.read_text(encoding="utf-8"))["data"]
    paragraphs = [paragraph for article in articles for paragraph in article["paragraphs"]]
    random.Random(0).shuffle(paragraphs)
    calibration: list[Question] = []
    scored: list[Question] = []
    for paragraph in paragraphs:
        target = calibration if len(calibration) < CALIBRATION_SAMPLES else scored
        target += [question | {"context": paragraph["context"]} for question in paragraph["qas"]]
    return calibration[:CALIBRATION_SAMPLES], scored


def save_samples(tokenizer: Any, questions: list[Question], folder: Path) -> list[dict[str, Any]]:
    """Writes a file for each question, and returns the labels."""
    folder.mkdir()
    labels = []
    for number, question in enumerate(questions):
        tokens = tokenizer(
            question["question"],
            question["context"],
            truncation="only_second",
            max_length=MOST_TOKENS,
            padding=True,
            pad_to_multiple_of=LENGTH_STEP,
            return_offsets_mapping=True,
        )
        np.savez(
            folder / f"{number}.npz",
            input_ids=[tokens["input_ids"]],
            attention_mask=[tokens["attention_mask"]],
        )
        spans = zip(tokens["offset_mapping"], tokens.sequence_ids(), strict=True)
        labels.append(
            {
                "text": question["context"],
                "answers": [answer["text"] for answer in question["answers"]],
                "offsets": [span if part == 1 else None for span, part in spans],
            }
        )
    return labels


def study() -> dict[str, Any]:
    builds = ["f32:default"] + [
        f"{mode}-{count}:quant={mode},calibration-batches={count}"
        for count in (1, CALIBRATION_SAMPLES)
        for mode in ("signed", "shifted")
    ]
    return {
        "title": "What does int8 cost a question-answering model?",
        "models": "model.onnx",
        "data": "samples",
        "labels": "labels.json",
        "calibrate": "calibration",
        "builds": builds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("questions", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="distilbert/distilbert-base-cased-distilled-squad")
    arguments = parser.parse_args()
    folder = arguments.folder
    calibration, scored = split_questions(arguments.questions)
    folder.mkdir(parents=True)
    export(arguments.model, folder / "model.onnx")
    tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.model)
    save_samples(tokenizer, calibration, folder / "calibration")
    labels = save_samples(tokenizer, scored, folder / "samples")
    (folder / "labels.json").write_text(json.dumps(labels))
    (folder / "study.json").write_text(json.dumps(study(), indent=2))


if __name__ == "__main__":
    main()
