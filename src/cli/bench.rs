//! `tickmesh bench`

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::input::Setup;
use super::study::{self, Answer, Runs, Tables};
use super::{Status, output};
use crate::analysis::study::bench::{self, Baseline, Entry, Results, Suite};
use crate::analysis::study::compare::{Case, Criteria};
use crate::analysis::study::{Metric, Prepared, Sample, Seeds};
use crate::engine::units::counted;
use crate::error::Result;
use crate::formats::scenario;
use crate::io::Document;
use crate::model::Model;
use crate::report::{self, Page};
use crate::runtime::simpler::policy::Policies;

const EXAMPLES: &str = "\
Examples:
  tickmesh bench --save baseline.json
  tickmesh bench --baseline baseline.json --policy stealing
  tickmesh bench suite.json --baseline baseline.json --threshold 1 -o summary.md";

/// Run a suite of workloads, and fail if any is slower than a saved baseline
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// A suite file [default: the built-in suite]
    suite: Option<PathBuf>,
    /// Compares with this baseline, on its seeds
    #[arg(long, value_name = "FILE", conflicts_with_all = ["runs", "seed"])]
    baseline: Option<PathBuf>,
    /// Saves the results as a baseline, unless a case fails or regresses
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// The slowdown above which a case has regressed
    #[arg(long, value_name = "PERCENT", default_value = "2", value_parser = study::percent)]
    threshold: f64,
    #[command(flatten)]
    setup: Setup,
    #[command(flatten)]
    runs: Runs,
    #[command(flatten)]
    tables: Tables,
}

impl Args {
    pub fn run(self, policies: &Policies) -> Result<Status> {
        self.tables.check()?;
        self.save.as_deref().map_or(Ok(()), report::check_folder)?;
        let document = self.suite.as_deref().map_or(Ok(Suite::builtin()), Document::read)?;
        let suite = Suite::parse(&document)?;
        let baseline = self.baseline.as_deref().map(|path| Baseline::read(path, &suite)).transpose()?;
        let seeds = baseline.as_ref().map_or(self.runs.seeds(), |baseline| baseline.seeds);
        let results = self.measure(&suite, &document, seeds, policies)?;
        let fresh = Baseline::new(seeds, &results);
        let cases = bench::judge(
            results,
            baseline.as_ref(),
            Criteria { metric: Metric::Latency, threshold: self.threshold },
        );
        let failed = fresh.is_none() || cases.iter().any(Case::is_slower);
        let mut answer = self.answer(&cases, seeds);
        self.tables.write(&answer)?;
        match (&self.save, fresh.filter(|_| !failed)) {
            (Some(path), Some(fresh)) => {
                fresh.write(path).map(|()| answer.page.text(format!("wrote {}", path.display())))?
            }
            (Some(path), None) => answer.page.text(format!("{} is left as it was.", path.display())),
            (None, _) => {}
        }
        answer.print(self.tables.json)?;
        Ok(Status::failed_if(failed))
    }

    /// Checks every case before it runs any.
    fn measure(
        &self,
        suite: &Suite,
        document: &Document,
        seeds: Seeds,
        policies: &Policies,
    ) -> Result<Results> {
        let cases = suite.cases.iter().map(|(name, entry)| {
            Ok((
                name,
                self.prepare(entry, policies).map_err(|cause| document.error(&["cases", name], cause))?,
            ))
        });
        let cases = cases.collect::<Result<Vec<_>>>()?;
        let bar = output::progress(cases.len() as u64 * u64::from(seeds.count));
        cases
            .iter()
            .map(|(name, prepared)| {
                Ok(((*name).clone(), Sample::explained(prepared, seeds, &|| bar.inc(1))?))
            })
            .collect()
    }

    /// The case's own settings lie under the command line's.
    fn prepare(&self, entry: &Entry, policies: &Policies) -> Result<Prepared> {
        let folder = self.suite.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        let is_builtin = scenario::builtin_names().contains(&entry.workload);
        let workload = if is_builtin {
            entry.workload.clone()
        } else {
            folder.join(&entry.workload).display().to_string()
        };
        let mut setup = self.setup.clone();
        setup.params.splice(..0, entry.params());
        setup.sets.splice(..0, entry.sets());
        let mut experiment = setup.experiment(&workload, policies)?;
        if let (None, Some(model)) = (&experiment.model, &entry.model) {
            experiment.model = Some(Model::load_from(model, folder)?);
        }
        experiment.prepare()
    }

    fn answer(&self, cases: &[Case], seeds: Seeds) -> Answer {
        let mut page = Page::default();
        page.heading(format!("Mean latency over {} seeds", seeds.count));
        let regressions = cases.iter().filter(|case| case.is_slower()).count() as u64;
        if self.baseline.is_some() {
            page.cases(cases);
            page.text(format!(
                "\"No change\" is surely within {}%; \"inconclusive\" may lie on either side of that.",
                self.threshold
            ));
            page.text(format!("{} of more than {}%", counted(regressions, "regression"), self.threshold));
        } else {
            page.samples(cases);
        }
        let json = json!({
            "seeds": seeds,
            "threshold_percent": self.threshold,
            "regressions": regressions,
            "cases": cases.iter().map(Case::json).collect::<Value>(),
            "diagnostics": cases.iter().flat_map(Case::diagnostics).collect::<Vec<_>>(),
        });
        Answer { page, json }
    }
}
