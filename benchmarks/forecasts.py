"""Scores the default forecaster on the newest rows of tables, or LightGBM for comparison.

    python -m benchmarks.forecasts TABLE:HORIZON:HORIZONS_HELD_OUT:SEASON ...

Each table is a CSV file with the columns `series`, `time` and `value`. One model learns from all
but the held-out rows, and forecasts each held-out horizon from the rows before it.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

_SECONDS_FOR_A_COMMAND = 1800


def ours(rows, horizon, folder, flags):
    """Returns a function from rows to `[series, step]` forecasts, followed by any quantiles."""
    import tfx_sequences as tfxs

    rows.to_csv(Path(folder, "rows.csv"), index=False)
    program = Path(sys.executable).with_name("tfx-sequences")
    for command in (["init", "rows.csv", f"--horizon={horizon}", *flags], ["run", "rows.yaml"]):
        quietly = {"stdout": subprocess.DEVNULL, "timeout": _SECONDS_FOR_A_COMMAND}
        subprocess.run([program, *command], cwd=folder, check=True, **quietly)
    predictor = tfxs.Predictor(Path(folder, "output/rows/serving"))

    def forecast(rows):
        found = predictor.predict(rows, long=True).filter(regex="^(forecast|quantiles)")
        return found.to_numpy().T.reshape(found.shape[1], -1, horizon)

    return forecast


def lightgbm(rows, horizon, season):
    """Untuned, through mlforecast, on seasonal differences with lags and the calendar."""
    from lightgbm import LGBMRegressor
    from mlforecast import MLForecast
    from mlforecast.target_transforms import Differences

    model = MLForecast(
        [LGBMRegressor(verbosity=-1)],
        freq=pd.infer_freq(rows.time[:10]),
        lags=sorted({1, 2, 3, 4, season}),
        date_features=["month", "dayofweek", "hour"],
        target_transforms=[Differences([season])],
    )
    model.fit(rows, id_col="series", time_col="time", target_col="value")
    return lambda rows: [
        model.predict(horizon, new_df=rows).LGBMRegressor.to_numpy().reshape(-1, horizon)
    ]


def score(rows, forecast, horizon, held_out, season):
    """Returns the MASE as a share of the last season's, and which values the band has covered."""
    from_end = rows.groupby("series").cumcount(ascending=False)
    series = [some.to_numpy(float) for _, some in rows.groupby("series").value]
    scales = np.array([[abs(np.diff(one[: -horizon * held_out])).mean()] for one in series])
    errors, covered = np.zeros(2), []
    for cut in range(horizon * held_out, 0, -horizon):
        points, *band = forecast(rows[from_end >= cut])
        truth = np.array([one[-cut:][:horizon] for one in series])
        repeated = np.array([np.resize(one[:-cut][-season:], horizon) for one in series])
        errors += [(abs(guess - truth) / scales).mean() for guess in (points, repeated)]
        covered.extend(((band[0] <= truth) & (truth <= band[1])).ravel() if band else [])
    return errors[0] / errors[1], covered


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="+", metavar="TABLE:HORIZON:HORIZONS_HELD_OUT:SEASON")
    parser.add_argument("--quantiles", action="store_true", help="also measure a band's coverage")
    parser.add_argument("--lightgbm", action="store_true", help="score LightGBM instead")
    arguments = parser.parse_args()
    scores, all_covered = [], []
    for path, *sizes in (job.rsplit(":", 3) for job in arguments.jobs):
        horizon, held_out, season = map(int, sizes)
        rows = pd.read_csv(path, parse_dates=["time"]).sort_values(["series", "time"])
        earlier = rows[rows.groupby("series").cumcount(ascending=False) >= horizon * held_out]
        with tempfile.TemporaryDirectory() as folder:
            started = time.perf_counter()
            if arguments.lightgbm:
                forecast = lightgbm(earlier, horizon, season)
            else:
                forecast = ours(earlier, horizon, folder, ["--quantiles"] * arguments.quantiles)
            seconds = time.perf_counter() - started
            found, covered = score(rows, forecast, horizon, held_out, season)
        scores.append(found)
        all_covered += covered
        band = f" {np.mean(covered):.0%} |" if covered else ""
        print(f"| {Path(path).stem} | {found:.3f} | {seconds:.0f} s |{band}", flush=True)
    band = f" {np.mean(all_covered):.1%} |" if all_covered else ""
    print(f"| all | {statistics.geometric_mean(scores):.3f} | |{band}")


if __name__ == "__main__":
    main()
