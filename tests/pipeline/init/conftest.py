from tests.support.init import init, refusal  # noqa: F401
