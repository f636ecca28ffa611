"""Loading a user's module from several threads."""

from concurrent.futures import ThreadPoolExecutor

from tfx_sequences._src.user_code.user_functions import function_in_source


def test_threads_that_load_one_module_file_all_get_its_function():
    source = "import time\ntime.sleep(0.2)\ndef f(): pass"
    with ThreadPoolExecutor(4) as pool:
        functions = set(pool.map(function_in_source, [source] * 4, "ffff", timeout=60))
    assert [function.__name__ for function in functions] == ["f"]
