//! Fitting a cluster's costs to nccl-tests logs.

use std::path::Path;

use serde_json::json;

use super::{Calibration, extends, write_fitted};
use crate::analysis::calibrate::{Calibration as Costs, cluster};
use crate::analysis::nccl_tests::own_model;
use crate::api::answer::{Answer, wrote};
use crate::api::validate::{Logs, ValidationCase};
use crate::engine::units::counted;
use crate::error::{Error, Result};
use crate::formats::nccl_tests::Test;
use crate::model::Model;
use crate::report::{Page, nccl_tests as report};
use crate::sim::Runner;

/// `chosen` is the name or path of the model to start from, if the caller gave one.
pub(super) fn calibrate(
    logs: &Logs,
    chosen: Option<&str>,
    output: &Path,
    runner: &Runner,
) -> Result<Calibration> {
    check_one_gpu(&logs.tests)?;
    let name = chosen.map_or_else(|| own_model(logs.tests[0]), Ok)?;
    let (base, extends) = (Model::load(name)?, extends(name, output)?);
    let fit = cluster::calibrate(&logs.tests, &base, runner)?;

    let used: Vec<&Test> = logs.tests.iter().copied().filter(|test| test.unusual.is_none()).collect();
    let fingerprints = used.iter().map(|test| (test.fingerprint(), test.name())).collect();
    let description =
        format!("{} calibrated on {} of nccl-tests.", base.name(), counted(used.len() as u64, "run"));
    let model = write_fitted(output, &extends, &description, &fingerprints, &fit.entries)?;
    let cases = logs.predict(Some(&model), &[], runner)?;

    let mut json = report::json(&cases, &logs.left_out);
    (json["base"], json["keys"]) = (json!(base.name()), json!(fit.entries));
    (json["undetermined"], json["loose"], json["limits"]) =
        (json!(fit.undetermined), json!(fit.loose), json!(fit.limits));
    let mut page = Page::default();
    page.cluster_fit(&fit, &base);
    page.tests(&cases, &logs.left_out);
    page.text(format!("{}; `tickmesh validate` on other logs shows how well it predicts", wrote(output)));
    Ok(Calibration {
        answer: Answer::new(page.terminal(), json, Vec::new()),
        model,
        base: base.name().to_owned(),
        keys: fit.entries.keys().cloned().collect(),
        fitted: Costs { entries: fit.entries, undetermined: fit.undetermined, ..Costs::default() },
        cases: ValidationCase::of_lines(&cases),
    })
}

fn check_one_gpu(tests: &[&Test]) -> Result<()> {
    let chip = |test: &Test| own_model(test).unwrap_or(&test.gpu).to_owned();
    let Some(other) = tests.iter().find(|test| chip(test) != chip(tests[0])) else {
        return Ok(());
    };
    let cause = format!(
        "it ran on {}, and {} on {}; calibrate one cluster at a time",
        other.gpu, tests[0].file, tests[0].gpu
    );
    Err(Error::new(&other.file, cause))
}
