"""What the tokenizers are timed on."""

import sysconfig
from pathlib import Path
from pydoc_data.topics import topics
from random import Random

TEXTS = 64
TEXT_CHARACTERS = 4096

# Russian, Greek, Arabic, Hindi, Korean, Chinese and Japanese. Their words repeat far more than
# those of real text do, which favours a tokenizer with a cache.
SENTENCES = [
    "Поезд пришёл на станцию поздно вечером, когда все магазины уже были закрыты.",
    "Учёные измерили температуру воды в озере и сравнили её с прошлогодней.",
    "Το πλοίο φεύγει κάθε πρωί από το λιμάνι και επιστρέφει πριν νυχτώσει.",
    "وصل القطار إلى المحطة في وقت متأخر، وكانت كل المتاجر مغلقة.",
    "वैज्ञानिकों ने झील के पानी का तापमान मापा और पिछले साल से उसकी तुलना की।",
    "기차는 가게가 모두 문을 닫은 늦은 저녁에 역에 도착했다.",
    "科学家测量了湖水的温度，并与去年的数据进行了比较。",
    "船は毎朝港を出て、暗くなる前に戻ってきます。",
]


def cut(text: str) -> list[str]:
    return [text[index * TEXT_CHARACTERS :][:TEXT_CHARACTERS] for index in range(TEXTS)]


def texts() -> dict[str, list[str]]:
    modules = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-c]*.py"))
    return {
        "prose": cut("\n".join(topics.values())),
        "code": cut("\n".join(module.read_text("utf-8") for module in modules)),
        "other scripts": cut(
            " ".join(Random(0).choices(SENTENCES, k=TEXTS * TEXT_CHARACTERS // 16))
        ),
    }
