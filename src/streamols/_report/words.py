"""The words that print in place of the names of columns."""

_CAPITALIZED = (
    "advice against assumption beta eigenvalue entered estimate evidence fitted leverage level mean observed "
    "part partial removed residual row share size source standardized statistic status step studentized term "
    "terms test tolerance variable verdict forecast beta_in condition_index "
    "deleted_studentized standardized_fitted adjusted_fitted"
)
WORDS = {
    **{name: name.replace("_", " ").capitalize() for name in _CAPITALIZED.split()},
    "aic": "AIC",
    "bic": "BIC",
    "centered_leverage": "Centred leverage",
    "ci_high": "CI high",
    "ci_low": "CI low",
    "cooks_distance": "Cook's distance",
    "covratio": "Covariance ratio",
    "cp": "Mallows' Cp",
    "deleted": "Deleted residual",
    "df_resid": "Residual df",
    "dfbetas": "DFBETAS",
    "dffits": "DFFITS",
    "durbin_watson": "Durbin-Watson",
    "f": "F",
    "f_change": "F change",
    "fitted_std_error": "Std. error of fitted",
    "high": "New row, high",
    "low": "New row, low",
    "mahalanobis": "Mahalanobis distance",
    "max": "Maximum",
    "mean_high": "Mean, high",
    "mean_low": "Mean, low",
    "min": "Minimum",
    "min_tolerance": "Minimum tolerance",
    "ms": "Mean square",
    "n": "N",
    "n_dropped": "Dropped",
    "n_missing": "Missing",
    "nobs": "N",
    "p_one_tailed": "p (1-tailed)",
    "params": "B",
    "pvalue": "p",
    "residual_std": "Std. error of the estimate",
    "rsquared": "R²",
    "rsquared_adj": "Adjusted R²",
    "rsquared_change": "R² change",
    "rsquared_within": "Within R²",
    "ss": "Sum of squares",
    "std": "Std. deviation",
    "std_error": "Std. error",
    "std_errors": "Std. error",
    "vif": "VIF",
    "zero_order": "Zero-order",
}


def in_words(name: str) -> str:
    """A name that is not ours is the user's, and stays as it is."""
    return WORDS.get(name, name)
