"""Sign-up with FastAPI. With MAIL_* set in a .env here, run these two:

uvicorn fastapi_app:app
mailq worker
"""

from fastapi import FastAPI, HTTPException
from pydantic import BaseModel

from mailq import Address, InvalidMail, Mail, Queue

app = FastAPI()


class Signup(BaseModel):
    email: str
    name: str


@app.post("/signup", status_code=202)
async def signup(form: Signup) -> dict[str, str]:
    try:
        mail = Mail.to(Address(form.email, form.name)).subject("Welcome").text(f"Hello {form.name}, you're in.")
    except InvalidMail as error:
        raise HTTPException(422, str(error)) from None
    return {"mail": await mail.aqueue()}


@app.get("/mail/{job_id}")
def mail_state(job_id: str) -> dict[str, str]:
    if not (job := Queue.job(job_id)):
        raise HTTPException(404)
    return {"state": job.state}
