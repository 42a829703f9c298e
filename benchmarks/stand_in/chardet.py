"""Takes chardet's place for `check_gpu.py`, which writes every file that it reads, in UTF-8."""


def detect(data: bytes, **options: object) -> dict[str, str]:
    return {"encoding": "utf-8"}
