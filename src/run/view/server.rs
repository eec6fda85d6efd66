//! The viewer's HTTP server. It listens on loopback, and answers only requests that have its token and come from its page.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::extract::{Path, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use tokio::sync::oneshot;

use super::session::{PictureRequest, Session};
use super::shot::Shot;
use super::{Link, Message, measure};
use crate::error::{Error, ErrorKind, Result, Setting};
use crate::interrupt::Interrupt;
use crate::logging;
use crate::report::viewer_page;
use crate::sync::lock;

/// A port that stays the same can be forwarded before the viewer starts.
const USUAL_PORT: u16 = 7878;
/// The address that a browser is started with works once, and for this long.
const TICKET_LIFE: Duration = Duration::from_secs(60);
/// The page can reach only this server, and no other page can embed it.
const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:; \
    connect-src 'self'; frame-ancestors 'none'";

type Refusal = (StatusCode, String);

pub(crate) struct Server {
    listener: TcpListener,
    port: u16,
    token: String,
    ticket: String,
}

/// What a request is checked against. The secrets are hashes, because those are compared in constant time.
struct Keys {
    page: String,
    token: blake3::Hash,
    ticket: Mutex<Option<blake3::Hash>>,
    started: Instant,
}

impl Server {
    /// Without a `port`, it takes the usual one if that is free, and otherwise any.
    pub fn bind(port: Option<u16>) -> Result<Self> {
        let bind = |port: u16| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        let bound = || -> io::Result<Self> {
            let listener = port.map_or_else(|| bind(USUAL_PORT).or_else(|_| bind(0)), bind)?;
            listener.set_nonblocking(true)?;
            Ok(Self { port: listener.local_addr()?.port(), listener, token: secret()?, ticket: secret()? })
        };
        bound().map_err(|error| {
            let cause = format!("cannot listen on port {}: {error}", port.unwrap_or(USUAL_PORT));
            Error::new(ErrorKind::Io, cause, "use `port=0`, which takes a free one").about([Setting::Port])
        })
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn address(&self) -> String {
        format!("http://127.0.0.1:{}/{}/", self.port, self.token)
    }

    /// An address that leads to the page once. Other users of the machine can read a browser's command line.
    pub fn launch_address(&self) -> String {
        format!("http://127.0.0.1:{}/{}/", self.port, self.ticket)
    }

    /// Serves on a thread of its own, until the process ends.
    pub(super) fn start(self, link: Link) {
        let [token, ticket] = [&self.token, &self.ticket].map(|secret| blake3::hash(secret.as_bytes()));
        let keys =
            Keys { page: format!("/{}/", self.token), token, ticket: Some(ticket).into(), started: Instant::now() };
        let routes = Router::new()
            .route("/{token}/", get(async || Html(viewer_page())))
            .route("/{token}/status", get(async |State(link): State<Link>| Json(lock(&link.status).clone())))
            .route("/{token}/scene", get(scene))
            .route("/{token}/picture", post(picture))
            .route("/{token}/photograph/{view}", get(photograph))
            .route("/{token}/pixel", post(pixel))
            .route("/{token}/box", post(bounds))
            .layer(middleware::from_fn_with_state(Arc::new(keys), guard))
            .with_state(link.clone());
        let serve = async move {
            let listener = tokio::net::TcpListener::from_std(self.listener)?;
            axum::serve(axum::serve::ListenerExt::tap_io(listener, |stream| _ = stream.set_nodelay(true)), routes).await
        };
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            if let Err(error) = runtime.and_then(|runtime| runtime.block_on(serve)) {
                let error = Error::new(ErrorKind::Io, format!("the server has stopped: {error}"), "start it again");
                _ = link.messages.send(Message::Failure(error));
            }
        });
    }
}

fn secret() -> io::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(io::Error::other)?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}

/// A page of another site names itself as the origin, or as the host if it has pointed its name at this machine. The
/// port is not checked, because `ssh -L` may forward another.
fn is_from_own_page(headers: &HeaderMap) -> bool {
    let host = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    host.is_some_and(|host| {
        ["127.0.0.1", "localhost", "[::1]"].contains(&host.host())
            && headers.get(header::ORIGIN).is_none_or(|origin| *origin == format!("http://{host}"))
    })
}

async fn guard(State(keys): State<Arc<Keys>>, request: Request, next: Next) -> Response {
    let (path, refuse) = (request.uri().path(), |why: &'static str| (StatusCode::FORBIDDEN, why).into_response());
    let given = blake3::hash(path.split('/').nth(1).unwrap_or_default().as_bytes());
    let takes_ticket =
        || keys.started.elapsed() < TICKET_LIFE && lock(&keys.ticket).take_if(|it| *it == given).is_some();
    let mut response = if !is_from_own_page(request.headers()) {
        refuse("The viewer answers only its own page at 127.0.0.1 or localhost. From another machine, use ssh -L.")
    } else if given == keys.token && path.starts_with(&keys.page) {
        next.run(request).await
    } else if given == keys.token || takes_ticket() {
        Redirect::to(&keys.page).into_response()
    } else {
        refuse("This address lacks the viewer's token. Open the whole address that `raybatch view` printed.")
    };
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// The server drops a request when its connection closes, and so this ends the work for a tab that has moved on or gone.
struct CancelOnDrop(Interrupt);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.flag.store(true, Ordering::Relaxed);
    }
}

/// Has the device's thread do `work`.
async fn ask<T: Send + 'static>(
    link: &Link,
    work: impl FnOnce(&mut Session, &Interrupt) -> Result<T> + Send + 'static,
) -> Result<T, Refusal> {
    let ((reply, answer), cancel) = (oneshot::channel(), Interrupt::default());
    let _until_answered = CancelOnDrop(cancel.clone());
    _ = link.messages.send(Message::Request(Box::new(move |session| {
        _ = session.map(|session| reply.send(cancel.check().and_then(|()| work(session, &cancel))));
    })));
    let answer = answer.await.map_err(|_| (StatusCode::SERVICE_UNAVAILABLE, "There is no model yet.".to_owned()))?;
    answer.map_err(|error| {
        let is_of_request = matches!(error.kind(), ErrorKind::Usage | ErrorKind::Input);
        (
            if is_of_request { StatusCode::BAD_REQUEST } else { StatusCode::INTERNAL_SERVER_ERROR },
            logging::worded(&error),
        )
    })
}

async fn scene(State(link): State<Link>) -> impl IntoResponse {
    ask(&link, |session, _| Ok(Json(session.description.clone()))).await
}

async fn picture(State(link): State<Link>, Json(request): Json<PictureRequest>) -> impl IntoResponse {
    let answer = ask(&link, move |session, cancel| session.picture(&request, cancel)).await;
    answer.map(|(facts, png)| {
        ([("content-type", "image/png".into()), ("x-raybatch", serde_json::json!(facts).to_string())], png)
    })
}

async fn photograph(State(link): State<Link>, Path((_, view)): Path<(String, usize)>) -> impl IntoResponse {
    ask(&link, move |session, _| session.photograph(view)).await.map(|png| ([("content-type", "image/png")], png))
}

#[derive(Deserialize)]
struct PixelRequest {
    shot: Shot,
    pixel: [u32; 2],
}

async fn pixel(State(link): State<Link>, Json(PixelRequest { shot, pixel }): Json<PixelRequest>) -> impl IntoResponse {
    ask(&link, move |session, cancel| {
        session.measure(&shot, cancel, |it, target| measure::pixel(it, target, pixel)).map(Json)
    })
    .await
}

#[derive(Deserialize)]
struct BoxRequest {
    shot: Shot,
    corners: [[u32; 2]; 2],
}

async fn bounds(State(link): State<Link>, Json(BoxRequest { shot, corners }): Json<BoxRequest>) -> impl IntoResponse {
    ask(&link, move |session, cancel| {
        session.measure(&shot, cancel, |it, target| measure::bounds(it, &target, corners)).map(Json)
    })
    .await
}
