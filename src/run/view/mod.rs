//! `view` serves a page that shows a model from any camera.
//!
//! The server's thread hands each request to the one thread that owns the device, which answers them in turn. No request
//! takes long, so tabs share the device evenly, and no work is done unless a request is waiting for it.

mod measure;
mod refinement;
mod server;
mod session;
mod shot;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread;

use serde::Serialize;

pub(crate) use self::server::Server;
use self::session::Session;
use super::Watcher;
use super::scene::LoadedModel;
use crate::backend::device::Device;
use crate::error::{Error, Result};
use crate::interrupt::Interrupt;
use crate::io::dataset::Dataset;
use crate::model::Settings;
use crate::render::RenderOptions;
use crate::sync::lock;

pub(crate) struct ViewOptions {
    pub model: PathBuf,
    pub data: Option<PathBuf>,
    pub settings: Settings,
    pub downscale: Option<u32>,
    pub watch: bool,
    pub render: RenderOptions,
    /// For `render` and for `mesh`, the start of a command line that gives this model with these settings.
    pub commands: BTreeMap<&'static str, String>,
}

/// What the page can be told while the device is busy.
#[derive(Clone, Default, Serialize)]
struct Status {
    /// It counts the models that have been loaded.
    revision: u64,
    /// What is being waited for, until there is a model.
    activity: String,
    /// Why the latest checkpoint is not the one that is shown.
    warning: String,
}

/// The work of one request. It is given the session if there is a model yet.
type Work = Box<dyn FnOnce(Option<&mut Session>) + Send>;

enum Message {
    Request(Work),
    Checkpoint(PathBuf),
    Failure(Error),
}

/// The server's way to the device's thread.
#[derive(Clone)]
struct Link {
    messages: Sender<Message>,
    status: Arc<Mutex<Status>>,
}

pub(crate) struct Viewer {
    options: ViewOptions,
    device: Device,
    /// This is `None` if the model is to come from the watcher.
    first: Option<(LoadedModel, Option<Dataset>)>,
    link: Link,
    messages: Receiver<Message>,
}

impl Viewer {
    /// Refuses whatever can be refused before the page is served.
    pub fn open(options: ViewOptions, device: Device) -> Result<Self> {
        let (sender, messages) = mpsc::channel();
        let link = Link { messages: sender.clone(), status: Arc::default() };
        let mut viewer = Self { options, device, first: None, link, messages };
        if viewer.options.watch {
            viewer.options.data.as_deref().map(Dataset::open).transpose()?;
            let watcher = Watcher::new(&viewer.options.model, false)?;
            thread::spawn(move || follow(watcher, &sender));
            viewer.tell(format!("waiting for a checkpoint in {}", viewer.options.model.display()));
        } else {
            let (trained, dataset) = viewer.load(&viewer.options.model)?;
            Session::spec(&trained, &viewer.options, &viewer.device)?;
            viewer.first = Some((trained, dataset));
        }
        Ok(viewer)
    }

    /// Answers the page until something fails.
    pub fn run(mut self, server: Server) -> Result<()> {
        server.start(self.link.clone());
        let mut session = self.first.take().map(|first| self.start(first)).transpose()?;
        for message in &self.messages {
            match message {
                Message::Request(work) => work(session.as_mut()),
                Message::Checkpoint(path) => match self.load(&path) {
                    Ok(loaded) => {
                        // The budget has room for one model.
                        drop(session.take());
                        session = Some(self.start(loaded)?);
                        log::info!("showing {}", path.display());
                    }
                    Err(error) if session.is_some() || !path.exists() => {
                        let warning = format!("the latest checkpoint is not shown: {}", error.without_remedy());
                        log::warn!("{warning}");
                        lock(&self.link.status).warning = warning;
                    }
                    Err(error) => return Err(error),
                },
                Message::Failure(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn load(&self, model: &Path) -> Result<(LoadedModel, Option<Dataset>)> {
        LoadedModel::with_dataset(model, self.options.data.as_deref(), &self.options.settings)
    }

    fn start(&self, (trained, dataset): (LoadedModel, Option<Dataset>)) -> Result<Session> {
        let revision = lock(&self.link.status).revision + 1;
        let tell = |activity: &str| self.tell(activity.into());
        let session = Session::start((trained, dataset.as_ref()), &self.options, &self.device, revision, &tell)?;
        *lock(&self.link.status) = Status { revision, ..Status::default() };
        Ok(session)
    }

    fn tell(&self, activity: String) {
        lock(&self.link.status).activity = activity;
    }
}

fn follow(mut watcher: Watcher, messages: &Sender<Message>) {
    while let Some(next) = watcher.next(None, &Interrupt::default()).transpose()
        && messages.send(next.map_or_else(Message::Failure, Message::Checkpoint)).is_ok()
    {}
}
