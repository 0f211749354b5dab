"""TA-Lib's indicators by name, on adjusted bars and free of price scale.

A name is the indicator, then any parameters in TA-Lib's order, then perhaps one output: `bbands_20.upperband`.
"""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tradewind.data.market import Market
from tradewind.errors import UserError, unknown

FINRL = (
    "macd.macd",
    "bbands_20.upperband",
    "bbands_20.lowerband",
    "rsi_30",
    "cci_30",
    "dx_30",
    "sma_30",
    "sma_60",
)
"""The eight indicators of FinRL's tutorials."""

# An indicator is offered only once its unit is known. Left out are plain arithmetic, those that need a
# second series, and those such as the zigzag that revise their past.
_BY_UNIT = {
    "level": "accbands alma avgprice bbands dema donchian ema hma ht_trendline kama kc linearreg "
    "linearreg_intercept ma mama max medprice midpoint midprice min rma sar sma t3 tema trima tsf typprice "
    "vwma wclprice wma zlema",
    "distance": "ac adr ao apo atr avgdev dpo eri ht_phasor linearreg_slope macd macdext macdfix minus_dm "
    "mom plus_dm qstick stddev trange",
    "volume": "adosc",
    "running volume": "ad obv",
    "none": "adx adxr aroon aroonosc bbw bop cci chop cmf cmo coppock dx er fisher ht_dcperiod ht_dcphase "
    "ht_sine ht_trendmode ibs imi kdj kst massi mfi minus_di natr percentb plus_di ppo pvo roc rocp rocr "
    "rocr100 rsi rvol smi stoch stochf stochrsi trix tsi ultosc vhf vortex willr",
}
UNITS = {name: unit for unit, names in _BY_UNIT.items() for name in names.split()}

# Recursive indicators forget their start only gradually: after this many times their longest period, to
# about one part in 10,000. Wilder's smoothing is half as quick as an exponential average.
_MEMORY = {
    **dict.fromkeys("adosc apo dema ema eri macd ppo pvo smi t3 tema trix tsi zlema massi".split(), 6),  # noqa: SIM905
    **dict.fromkeys("atr cmo dx kc kdj minus_di minus_dm natr plus_di plus_dm rma rsi".split(), 10),  # noqa: SIM905
    **dict.fromkeys(("adx", "adxr", "fisher", "stochrsi"), 12),
}
_ADAPTIVE = ("ht_", "kama", "mama", "sar", "macdfix")  # no period bounds their memory
_ADAPTIVE_MEMORY = 1000
_VOLUME_WINDOW = 21
# These jump where two sums or differences of prices tie, as prices in cents often do.
_TIES = ("adx", "adxr", "dx", "mfi", "minus_di", "minus_dm", "plus_di", "plus_dm")
_NAME = re.compile(r"(?P<kind>[a-z][a-z0-9_]*?)(?P<numbers>(?:_\d+(?:\.\d+)?)*)(?:\.(?P<output>[a-z]+))?")


class Indicator(NamedTuple):
    name: str
    """Without the output."""
    kind: str
    numbers: tuple[float, ...]
    output: str | None


def parse(name: str) -> Indicator | None:
    """The indicator that `name` asks for, if it is one. This does not load TA-Lib."""
    match = _NAME.fullmatch(name.lower())
    if not match or not (match["kind"] in UNITS or match["kind"].startswith("cdl")):
        return None
    numbers = tuple(float(number) for number in match["numbers"].split("_")[1:])
    return Indicator(match["kind"] + match["numbers"], match["kind"], numbers, match["output"])


def adjusted_bars(market: Market, asset: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Where an asset traded, and those bars with prices free of splits and dividends, and volume of splits."""
    bars = np.flatnonzero(market.tradable[:, asset])
    growth = market.adjustment[bars, asset]
    opens, close = market.open[bars, asset], market.close[bars, asset]
    high, low = market.high[bars, asset], market.low[bars, asset]
    return bars, {
        "open": opens * growth,
        "high": np.where(high > 0, high, np.maximum(opens, close)) * growth,
        "low": np.where(low > 0, low, np.minimum(opens, close)) * growth,
        "close": close * growth,
        "volume": market.volume[bars, asset] / np.cumprod(market.split[bars, asset]),
    }


def evaluate(market: Market, indicator: Indicator) -> tuple[dict[str, np.ndarray], int]:
    """The indicator's outputs by name, each [time, asset], and its warm-up."""
    function, warmup = _configure(indicator)
    outputs = list(function.output_names)
    if indicator.output and indicator.output not in outputs:
        raise unknown(f"output of {indicator.kind}", indicator.output, outputs)
    wanted = [indicator.output] if indicator.output else outputs
    grids = {output: np.full(market.close.shape, np.nan, np.float32) for output in wanted}
    needs_volume = "volume" in str(function.input_names)
    if needs_volume and np.isnan(market.volume).all():
        raise UserError(f"Feature {indicator.name} needs volume, and the data has none.")
    for asset in range(len(market.symbols)):
        bars, inputs = adjusted_bars(market, asset)
        if len(bars) <= function.lookback:
            continue
        inputs = _prepare(inputs, indicator.kind)
        results = dict(zip(outputs, np.atleast_2d(function(inputs)), strict=True))
        for output, grid in grids.items():
            values = _scale_free(results[output].astype(float), UNITS.get(indicator.kind, "none"), inputs)
            grid[bars[function.lookback :], asset] = values[function.lookback :]
    named = {f"{indicator.name}.{output}": grid for output, grid in grids.items()}
    return (named if len(outputs) > 1 else {indicator.name: grids[outputs[0]]}), warmup


def _configure(indicator: Indicator) -> tuple[Any, int]:
    import talib
    from talib.abstract import Function

    offered = [name.lower() for name in talib.get_functions()]
    if indicator.kind not in offered:
        if indicator.kind in UNITS:
            raise UserError(f"Feature {indicator.name} needs a newer TA-Lib. Run: pip install -U ta-lib")
        raise unknown("feature", indicator.kind, offered)
    function = Function(indicator.kind)
    defaults = dict(function.parameters)
    chosen = dict(zip(defaults, indicator.numbers, strict=False))
    typed = {key: type(defaults[key])(min(value, 2**30)) for key, value in chosen.items()}
    function.set_parameters(typed)
    # TA-Lib gives a lookback of -1 for a parameter out of range.
    if len(indicator.numbers) > len(defaults) or typed != chosen or function.lookback < 0:
        usual = ", ".join(f"{key} (usually {value})" for key, value in defaults.items()) or "none"
        raise UserError(f"TA-Lib cannot compute {indicator.name}. Its parameters, in order: {usual}.")
    settings = function.parameters.items()
    period = max((value for key, value in settings if "period" in key), default=1)
    recursive = any("matype" in key and value for key, value in settings)
    warmup = function.lookback + period * max(_MEMORY.get(indicator.kind, 0), 6 * recursive)
    warmup += _ADAPTIVE_MEMORY * indicator.kind.startswith(_ADAPTIVE)
    warmup += _VOLUME_WINDOW * ("volume" in UNITS.get(indicator.kind, ""))
    return function, int(warmup)


def _prepare(bars: dict[str, np.ndarray], kind: str) -> dict[str, np.ndarray]:
    # TA-Lib takes tiny values for zero. Dividing by a power of two brings prices near 100 with no rounding.
    unit = 2.0 ** np.round(np.log2(bars["close"][0] / 100))
    inputs = {name: bars[name] / unit for name in ("open", "high", "low", "close")}
    if kind in _TIES:
        # Rounding would settle a tie differently as the scale or the first bar changes; this settles it first.
        inputs["high"] *= 1 + 1e-9
        inputs["low"] *= 1 + 3e-10
    # One NaN would spoil all later values of a running total.
    return inputs | {"volume": np.nan_to_num(bars["volume"])}


def _scale_free(values: np.ndarray, unit: str, bars: dict[str, np.ndarray]) -> np.ndarray:
    if unit == "none":
        return values
    if unit in ("level", "distance"):
        return values / bars["close"] - (unit == "level")
    if unit == "running volume":
        values = pd.Series(values).diff(_VOLUME_WINDOW).to_numpy()
    traded = pd.Series(bars["volume"]).rolling(_VOLUME_WINDOW).sum()
    return values / traded.where(traded > 0).to_numpy()
