import contextlib
import os

from fastapi import FastAPI, Request, WebSocket
from pydantic import BaseModel


@contextlib.asynccontextmanager
async def lifespan(app):
    if os.environ["HOTSEAT_TENANT"] == "unlucky":
        raise RuntimeError("the database is away")
    yield {"owner": os.environ["HOTSEAT_TENANT"], "basket": []}
    print("shop closed")


app = FastAPI(lifespan=lifespan)


class Item(BaseModel):
    name: str


@app.post("/basket")
def add(item: Item, request: Request):
    request.state.basket.append(item.name)
    return {"owner": request.state.owner, "basket": request.state.basket}


@app.websocket("/chat")
async def chat(socket: WebSocket):
    await socket.accept()
    async for text in socket.iter_text():
        await socket.send_text(f"{socket.state.owner}: {text}")
