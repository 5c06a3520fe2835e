"""Makes the task's questions: a log of sightings, and a question that one of them answers."""

import random
from typing import Any

import datasets

QUESTIONS = 64
BIRDS = ["dunnock", "wren", "robin", "song thrush", "goldcrest", "nuthatch", "blackcap", "jay", "heron", "kestrel"]
DEEDS = ["singing", "feeding its young", "gathering moss", "resting", "preening its wings", "calling to its mate"]
SPOTS = ["beside", "behind", "above", "close to", "just north of"]
PLACES = [
    "the old stone bridge",
    "the ruined water mill",
    "the tall hawthorn hedge",
    "the flooded gravel pit",
    "the village cricket pavilion",
    "the disused railway tunnel",
    "the walled kitchen garden",
    "the farmer's red barn",
    "the wooden landing stage",
    "the row of poplar trees",
]


def question(number: int) -> dict[str, Any]:
    chance = random.Random(number)
    birds = chance.sample(BIRDS, 8)
    places = [f"{chance.choice(SPOTS)} {place}" for place in chance.sample(PLACES, 8)]
    log = " ".join(
        f"At {hour}:{chance.randrange(60):02} a {bird} was seen {chance.choice(DEEDS)} {place}."
        for hour, (bird, place) in enumerate(zip(birds, places, strict=True), start=5)
    )
    offered = chance.sample(range(8), 4)
    answer = chance.randrange(4)
    bird = birds[offered[answer]]
    return {
        "question": f"Survey {number + 1}. {log}\nQuestion: Where was the {bird} seen?\nAnswer: The {bird} was seen",
        "choices": [f"{places[i]}." for i in offered],
        "answer": answer,
    }


def load(**_: object) -> Any:
    return datasets.DatasetDict(test=datasets.Dataset.from_list([question(number) for number in range(QUESTIONS)]))
