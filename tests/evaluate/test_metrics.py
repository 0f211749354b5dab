import empyrical
import pandas as pd
import pytest

import tradewind
from tests.markets import small


@pytest.mark.parametrize("interest_bps", [0, 300])
def test_metrics_match_empyrical(interest_bps):
    results = tradewind.backtest(small(), baseline="momentum", interest_bps=interest_bps)
    returns, rate = results.equity["momentum"].pct_change().dropna(), interest_bps / 1e4 / 252
    expected = {
        "total_return": empyrical.cum_returns_final(returns),
        "annual_return": empyrical.annual_return(returns),
        "annual_volatility": empyrical.annual_volatility(returns),
        "sharpe": empyrical.sharpe_ratio(returns, risk_free=rate),
        "sortino": empyrical.sortino_ratio(returns, required_return=rate),
        "max_drawdown": empyrical.max_drawdown(returns),
    }
    figures = results.summary["strategies"]["momentum"]
    assert {name: figures[name] for name in expected} == pytest.approx(expected, rel=1e-9)


def test_turnover_is_value_traded_over_equity_a_year():
    weights = pd.DataFrame({"time": ["2000-01-03"], "symbol": ["A000"], "weight": [0.5]})
    figures = tradewind.backtest(small().take(slice(127)), weights=weights).summary["strategies"]["weights"]
    assert (figures["turnover"], figures["costs"]) == pytest.approx((1.0, 500))
