from qe_recipes.configuration import parse_values


def test_repeated_flag_takes_last_value():
    values = parse_values("train", None, [], ["--learning_rate", "1", "--optim", "sgd", "--learning_rate", "2"])
    assert values == {"optim": "sgd", "learning_rate": "2"}
