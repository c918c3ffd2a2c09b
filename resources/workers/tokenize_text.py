"""Gives the ids of texts, by the `tokenizers` library. Its argument is a JSON file of the job."""

import json
import sys
from pathlib import Path


def main() -> None:
    try:
        from tokenizers import Tokenizer
    except ImportError as error:
        sys.exit(
            f"this Python cannot import tokenizers ({error}); install it, or set OPSCOPE_PYTHON"
        )
    job = json.loads(Path(sys.argv[1]).read_bytes())
    try:
        tokenizer = Tokenizer.from_str(Path(job["tokenizer"]).read_text(encoding="utf-8-sig"))
    except Exception as error:
        sys.exit(f"is no tokenizer.json: {error}")
    tokenizer.no_padding()
    if job["most_tokens"] == 0:
        tokenizer.no_truncation()
    elif job["most_tokens"] is not None:
        tokenizer.enable_truncation(job["most_tokens"])
    found = tokenizer.encode_batch(job["texts"], add_special_tokens=job["special_tokens"])
    json.dump([encoding.ids for encoding in found], sys.stdout)


if __name__ == "__main__":
    main()
