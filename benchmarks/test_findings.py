"""How often the detectors of `clipfeed plan` are right, on faults that are put into real footage."""

from collections import Counter

from clipfeed import probe, read_clip
from tests.findings.cases import DETECTORS, cases, found, write_pictures

FRAMES = 32


def footage(path, last=False):
    first = probe(path).num_frames - FRAMES if last else 0
    return read_clip(path, range(first, first + FRAMES), width=320, height=180).permute(0, 2, 3, 1).numpy()


def test_the_detectors(benchmark, report, videos, tmp_path):
    paths, truth = [path for own in videos.values() for path in own], {}
    for i, path in enumerate(paths):
        made = cases(footage(path), footage(path, last=True), footage(paths[i - 1]))
        for name, (pictures, finding) in made.items():
            truth[write_pictures(tmp_path / f"{name}-{i}.mp4", pictures).name] = finding
    findings = benchmark.pedantic(found, (tmp_path, "--frames", 17, "--decode", "all"), rounds=1)
    for name in DETECTORS:
        flagged, real = set(findings.get(name, ())), {key for key, its in truth.items() if its == name}
        report(f"{name}: found", len(flagged & real), f"of {len(real)}")
        report(f"{name}: false alarms", len(flagged - real), f"of {len(truth) - len(real)}")
        for case, count in Counter(key.partition("-")[0] for key in sorted(flagged ^ real)).items():
            report(f"{name}: wrong on {case}", count, f"of {len(paths)}")
