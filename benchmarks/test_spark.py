"""A cached Spark frame, against Spark ML's normal equations on the same session."""

import numpy as np
import pytest
from racing import best_time
from spark_session import local_spark

import streamols as so

N_ROWS = 1_000_000
NUMBERS = [f"x{j}" for j in range(10)]
LEVELS = {"region": 5, "month": 12, "shop": 50}


@pytest.fixture(scope="module")
def frame(tmp_path_factory):
    with local_spark(tmp_path_factory.mktemp("spark"), **{"spark.driver.memory": "2g"}) as spark:
        numbers = [f"randn({seed}) as {name}" for seed, name in enumerate(NUMBERS)]
        factors = [f"concat('level ', int(rand({100 + n}) * {n})) as {name}" for name, n in LEVELS.items()]
        rows = spark.range(0, N_ROWS, 1, 2).selectExpr(*numbers, *factors)
        # No noise, so that the true slopes count the correct digits.
        cached = rows.selectExpr("*", f"{' + '.join(NUMBERS)} as y").cache()
        cached.count()
        yield cached


def spark_ml(frame, factors):
    from pyspark.ml import Pipeline
    from pyspark.ml.feature import OneHotEncoder, StringIndexer, VectorAssembler
    from pyspark.ml.regression import LinearRegression

    codes, indicators = ([f"{name}_{form}" for name in factors] for form in ("code", "indicators"))
    stages = [
        VectorAssembler(inputCols=NUMBERS + indicators, outputCol="features"),
        LinearRegression(solver="normal", labelCol="y"),
    ]
    if factors:
        stages[:0] = [
            StringIndexer(inputCols=factors, outputCols=codes),
            OneHotEncoder(inputCols=codes, outputCols=indicators),
        ]
    return Pipeline(stages=stages).fit(frame).stages[-1].coefficients.toArray()[: len(NUMBERS)]


@pytest.mark.parametrize("factors", [[], [*LEVELS]], ids=["numbers", "factors"])
def test_spark(race, note, frame, factors):
    def ours():
        return so.regress(frame, "y", NUMBERS + factors).params[1 : 1 + len(NUMBERS)]

    def digits(slopes):
        return -np.log10(max(abs(slopes - 1).max(), 1e-16))

    def discard(batches):
        return (batch for batch in batches if False)

    # Java and the workers start cold, and a first run that slow would be the only one.
    ours()
    spark_ml(frame, factors)
    outcome = race(ours, {"Spark ML": lambda: spark_ml(frame, factors)}, digits=digits)
    handing_over, _ = best_time(frame.select("y", *NUMBERS, *factors).mapInArrow(discard, "y double").collect)
    note(f"{outcome.name}: Spark takes {1e3 * handing_over:.0f} ms to hand the same columns to Python")
