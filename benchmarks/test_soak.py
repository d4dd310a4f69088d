"""100,000 small clips, 1% of them bad: memory, threads and file descriptors must stay flat."""

from tests.soak import soak

FILES, BAD, EPOCHS = 2000, 20, 50


def test_soak(benchmark, report, tmp_path):
    # The pause lets the workers finish reading ahead.
    usage, failures = benchmark.pedantic(lambda: soak(tmp_path, FILES, BAD, EPOCHS, pause=0.1), rounds=1)
    usage = usage[EPOCHS // 10 :]
    report("bad files met", failures, "")
    for name, field in {"MB": "megabytes", "threads": "threads", "descriptors": "descriptors"}.items():
        report(f"{name} after 10%", getattr(usage[0], field), "")
        report(f"{name} at the end", getattr(usage[-1], field), "")
    assert failures == BAD
    assert usage[-1].megabytes - usage[0].megabytes < 10
    assert len({(x.threads, x.descriptors) for x in usage}) == 1
