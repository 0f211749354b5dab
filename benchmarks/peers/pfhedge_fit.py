"""pfhedge learning to hedge a call, until its risk on the given paths falls to a target."""

import time

from benchmarks.peers import serve


def main(
    paths: str,
    target: float,
    network: str,
    learning_rate: float,
    fee: float,
    aversion: float,
    epochs: int = 1000,
    every: int = 10,
    seed: int = 0,
) -> dict:
    """`paths` is an .npy of [path, day] at 20% volatility, and all money is in first spots.

    Each point of the curve is epochs, risk, seconds and CPU seconds. Checking the risk is not timed.
    """
    wall, cpu = time.perf_counter(), time.process_time()
    import numpy as np
    import torch
    from pfhedge import instruments, nn

    class Band(torch.nn.Module):
        """The no-transaction-band network of Imaki et al. 2021, which starts from the Black–Scholes delta."""

        def __init__(self, option):
            super().__init__()
            self.delta, self.widths, self.clamp = (
                nn.BlackScholes(option),
                nn.MultiLayerPerceptron(3, 2),
                nn.Clamp(),
            )

        def forward(self, inputs):
            market, held = inputs[..., :-1], inputs[..., -1:]
            below, above = torch.nn.functional.leaky_relu(self.widths(market)).split(1, dim=-1)
            delta = self.delta(market)
            return self.clamp(held, min=delta - below, max=delta + above)

    torch.manual_seed(seed)
    spots = torch.from_numpy(np.load(paths)).float()
    days = spots.shape[1] - 1
    stock = instruments.BrownianStock(sigma=0.2, cost=fee, dt=1 / 365)
    option = instruments.EuropeanOption(stock, maturity=(days - 1e-9) / 365)  # pfhedge rounds its steps up
    model = Band(option) if network == "band" else nn.MultiLayerPerceptron(4)
    inputs = ["log_moneyness", "time_to_maturity", "volatility", "prev_hedge"]
    hedger = nn.Hedger(model, inputs, nn.EntropicRiskMeasure(aversion))
    optimiser = torch.optim.Adam(model.parameters(), learning_rate)
    imports = {"seconds": time.perf_counter() - wall, "cpu_seconds": time.process_time() - cpu}

    def risk_of(hedger):
        stock.register_buffer("spot", spots)
        with torch.no_grad():
            return hedger.criterion(hedger.compute_pl(option)).item()

    curve, seconds, cpu_seconds = [], 0.0, 0.0
    for done in range(every, epochs + 1, every):
        wall, cpu = time.perf_counter(), time.process_time()
        hedger.fit(option, n_epochs=every, n_paths=1000, optimizer=optimiser, verbose=False, validation=False)
        seconds, cpu_seconds = seconds + time.perf_counter() - wall, cpu_seconds + time.process_time() - cpu
        assert stock.spot.shape[1] == days + 1
        risk = risk_of(hedger)
        curve.append([done, risk, seconds, cpu_seconds])
        if risk <= target:
            break
    delta = nn.BlackScholes(option)
    delta_risk = risk_of(nn.Hedger(delta, delta.inputs(), hedger.criterion))
    return {"imports": imports, "curve": curve, "delta_risk": delta_risk}


if __name__ == "__main__":
    serve(main)
