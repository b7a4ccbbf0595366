//! A plugin's sampler, bound to a graph.

use std::fmt;
use std::num::NonZero;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use tensorcell_plugin::{Plugin, SamplerInfo, SamplerKind};
use tensorcell_sandbox::{Call, Cancel, ErrorKind, Meter, Options};

use crate::call::{Buffers, CallError, Context};
use crate::error::ensure;
use crate::prefetch::SamplerThreads;
use crate::settings::Setup;
use crate::{Epoch, Error, Graph, PrefetchQueue, Request, Result, Sample, Settings};

/// A sanity limit on the number of threads.
const MAX_THREADS: usize = 1024;

/// Draws batches from a graph. It can be used from many threads, and clones share its buffers.
#[derive(Clone)]
pub struct Sampler(Arc<SamplerState>);

struct SamplerState {
    plugin: Plugin,
    info: SamplerInfo,
    task: String,
    options: Arc<Options>,
    threads: NonZero<usize>,
    setup: Arc<Setup>,
    buffers: Arc<Buffers>,
    workers: SamplerThreads,
}

fn parse_options(info: &SamplerInfo, given: &[(String, String)]) -> Result<Arc<Options>> {
    let options = Options::parse(&info.options, given);
    Ok(options.map_err(|source| Error::Options { sampler: info.name.clone(), source })?.into())
}

impl Sampler {
    /// Binds the sampler of this name in `plugin`, which brings its limits.
    pub fn new(graph: &Graph, plugin: &Plugin, name: &str, settings: Settings) -> Result<Self> {
        let offered = &plugin.manifest().samplers;
        let unknown = || Error::unknown("sampler", name, offered.iter().map(|info| info.name.as_str()));
        let info = offered.iter().find(|info| info.name == name).ok_or_else(unknown)?.clone();
        let options = parse_options(&info, &settings.options)?;
        let threads = settings.threads.unwrap_or_else(crate::default_threads);
        ensure!(threads.get() <= MAX_THREADS, "{threads} threads are more than the limit of {MAX_THREADS}");
        let setup = Arc::new(graph.backing().reading(|| Setup::new(graph, &info, settings))??);
        let buffers = Buffers::new(&setup, threads.get()).into();
        let task = format!("sampler {name}");
        Ok(Self(Arc::new(SamplerState {
            plugin: plugin.clone(),
            info,
            task,
            options,
            threads,
            setup,
            buffers,
            workers: SamplerThreads::default(),
        })))
    }

    /// The graph.
    pub fn graph(&self) -> &Graph {
        &self.0.setup.graph
    }

    /// What the plugin says about the sampler.
    pub fn info(&self) -> &SamplerInfo {
        &self.0.info
    }

    /// Whether its plugin is the caller's own code, which runs outside the sandbox.
    #[doc(hidden)]
    pub fn is_native(&self) -> bool {
        self.0.plugin.sandbox().is_native()
    }

    /// The node type of the seeds, unless the sampler takes any.
    pub fn seed_type(&self) -> Option<usize> {
        let fixed = self.info().kind != SamplerKind::Neighbors && !self.info().any_seed_type;
        fixed.then(|| self.graph().edge_types()[self.0.setup.visible_edge_types[0]].source)
    }

    pub(crate) fn setup(&self) -> &Setup {
        &self.0.setup
    }

    /// The request's options, and those of the settings that it does not replace.
    pub(crate) fn options_for(&self, request: &Request) -> Result<Arc<Options>> {
        if request.options.is_empty() {
            return Ok(self.0.options.clone());
        }
        let is_replaced =
            |name: &str| request.options.iter().any(|(own, _)| own.replace('_', "-") == name.replace('_', "-"));
        let kept = self.setup().settings.options.iter().filter(|(name, _)| !is_replaced(name));
        parse_options(self.info(), &Vec::from_iter(kept.chain(&request.options).cloned()))
    }

    fn context(&self, request: &Request, cancel: &Cancel) -> Result<Context> {
        if request.exclude.is_some() && self.info().whole_graph {
            return Err(Error::argument(format!("{} does not take `", self.0.task), "exclude", "`"));
        }
        if let Some((name, _)) = request.arrays.iter().find(|(name, _)| self.setup().grants(name)) {
            let cause = format!(" has {name:?}, which is a column of the graph; to replace that, use `with_columns`");
            return Err(Error::argument("", "arrays", cause));
        }
        Context::new(self.0.setup.clone(), self.0.buffers.clone(), request, cancel.clone())
    }

    /// Draws one batch on the calling thread, in a fresh instance of the plugin.
    pub fn sample(&self, request: &Request, cancel: &Cancel) -> Result<Sample> {
        self.sample_logged(request, cancel, &mut Vec::new())
    }

    /// Like [`sample`](Self::sample), and appends the lines that the plugin logged.
    pub fn sample_logged(&self, request: &Request, cancel: &Cancel, log: &mut Vec<String>) -> Result<Sample> {
        self.graph().backing().reading(|| tensorcell_ir::memory::catch(|| self.draw(request, cancel, log)))?
    }

    fn draw(&self, request: &Request, cancel: &Cancel, log: &mut Vec<String>) -> Result<Sample> {
        let SamplerState { plugin, info, task, .. } = &*self.0;
        let observation = self.graph().pager().observe();
        let context = self.context(request, cancel)?;
        let call = Call {
            task: Some(task),
            workload: context.workload(),
            account: None,
            time_credit: None,
            options: self.options_for(request)?,
            seed: request.seed,
            cancel: cancel.clone(),
        };
        let mut outcome = plugin.sandbox().call(context, call, |guest| {
            let (answer,): (Result<(), String>,) =
                guest.invoke("samplers", "sample", (info.name.as_str(), request.seed))?;
            answer.map_err(|message| ErrorKind::failed(&message))?;
            guest.with_host(|context, meter| context.close(meter).map_err(|stop| context.record_failure(stop)))
        });
        drop(observation);
        log.append(&mut outcome.log);
        match outcome.result {
            Ok(()) => outcome.host.into_sample(),
            Err(_) if cancel.is_cancelled() => Err(Error::Cancelled),
            Err(error) => Err(outcome.host.failure.take().unwrap_or(error.into())),
        }
    }

    /// Draws a batch with native code in the plugin's place, to measure what the sandbox costs.
    #[doc(hidden)]
    pub fn sample_natively(
        &self,
        request: &Request,
        policy: impl FnOnce(&mut Context, &mut Meter) -> Result<(), CallError>,
    ) -> Result<Sample, CallError> {
        let mut context = self.context(request, &Cancel::default())?;
        let mut meter = Meter::unlimited();
        policy(&mut context, &mut meter)?;
        context.close(&mut meter)?;
        Ok(context.into_sample()?)
    }

    /// A queue for jobs on this sampler's threads. Batches with features are large, so fewer of those wait.
    pub fn prefetch_queue<T: Send + 'static>(&self) -> Result<PrefetchQueue<T>> {
        let threads = self.0.threads;
        let plain = self.setup().node_features.is_empty();
        PrefetchQueue::new(&self.0.workers, threads, if plain { 2 * threads.get() + 1 } else { threads.get() + 1 })
    }

    /// The batches of an epoch, in order, drawn ahead on this sampler's threads.
    pub fn batches(&self, epoch: Epoch) -> Result<impl Iterator<Item = Result<Sample>> + use<>> {
        let sampler = self.clone();
        let mut queue = self.prefetch_queue()?;
        let mut waiting = 0..epoch.len();
        Ok(std::iter::from_fn(move || {
            while let Some(batch) = queue.has_room().then(|| waiting.next()).flatten() {
                let sampler = sampler.clone();
                let request = epoch.request(batch);
                queue.push(move |cancel| sampler.sample(&request, cancel));
            }
            loop {
                match queue.pop(Duration::from_secs(1)) {
                    Ok(Poll::Ready(sample)) => return sample,
                    Ok(Poll::Pending) => {}
                    Err(error) => return Some(Err(error)),
                }
            }
        }))
    }
}

impl fmt::Debug for Sampler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sampler").field("name", &self.info().name).field("graph", self.graph()).finish_non_exhaustive()
    }
}
