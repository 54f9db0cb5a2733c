"""A pjsua2 phone as a program. It runs the methods of `Phone` that arrive on a socket."""

import sys
from multiprocessing.connection import Connection

import pjsua2 as pj


class Call(pj.Call):
    def __init__(self, phone, call_id=pj.PJSUA_INVALID_ID):
        super().__init__(phone, call_id)
        self.phone = phone
        self.state = {"stage": "", "status": 0, "held": False, "keys": []}
        phone.calls.append(self)

    def onCallState(self, event):
        info = self.getInfo()
        self.state |= {"stage": info.stateText, "status": info.lastStatusCode}

    def onCallMediaState(self, event):
        info = self.getInfo()  # the binding frees the parts of an object that has no name
        status = info.media[0].status
        self.state["held"] = status == pj.PJSUA_CALL_MEDIA_LOCAL_HOLD
        if status == pj.PJSUA_CALL_MEDIA_ACTIVE:
            self.getAudioMedia(0).startTransmit(self.phone.recorder)
            self.phone.player.startTransmit(self.getAudioMedia(0))

    def onDtmfDigit(self, event):
        by_info = event.method == pj.PJSUA_DTMF_METHOD_SIP_INFO
        self.state["keys"].append((event.digit, "info" if by_info else "rfc4733"))

    def onCallTransferRequest(self, event):
        event.newCall = Call(self.phone)

    def onCallReplaceRequest(self, event):
        event.newCall = Call(self.phone)


class Phone(pj.Account):
    """Its commands are about its newest call that has not ended."""

    def open(self, host, codec, tls=None, srtp=False, login=None, strict=False, tcp=False):
        """`tls` is the CA's file and our own. `strict` requires 100rel and session timers."""
        endpoint, transport = pj.Endpoint.instance(), pj.TransportConfig()
        transport.boundAddress, transport.port = host, 5061 if tls else 5060
        if tls:
            transport.tlsConfig.CaListFile, own = tls
            transport.tlsConfig.certFile = transport.tlsConfig.privKeyFile = own
            transport.tlsConfig.verifyServer = True
        endpoint.transportCreate(
            pj.PJSIP_TRANSPORT_TLS if tls else pj.PJSIP_TRANSPORT_UDP, transport
        )
        if tcp:
            endpoint.transportCreate(pj.PJSIP_TRANSPORT_TCP, transport)
        endpoint.libStart()
        endpoint.audDevManager().setNullDev()
        for known in endpoint.codecEnum2():
            endpoint.codecSetPriority(known.codecId, 255 * known.codecId.startswith(codec))

        account = pj.AccountConfig()
        account.idUri = f"sip:pjsua@{host}"
        if tls:  # or else it names 127.0.0.1 when it answers
            account.sipConfig.contactForced = f"<sip:pjsua@{host}:5061;transport=tls>"
        if tcp:  # or else it names the port of a connection that it closes after 33 s
            account.sipConfig.contactForced = f"<sip:pjsua@{host}:5060;transport=tcp>"
        account.mediaConfig.transportConfig.boundAddress = host
        account.mediaConfig.srtpUse = (
            pj.PJMEDIA_SRTP_MANDATORY if srtp else pj.PJMEDIA_SRTP_DISABLED
        )
        account.mediaConfig.srtpSecureSignaling = int(bool(tls))
        if login:
            username, password, algorithm = login
            credentials = pj.AuthCredInfo("digest", "*", username, 0, password)
            credentials.algoType = getattr(pj, f"PJSIP_AUTH_ALGORITHM_{algorithm}")
            account.sipConfig.authCreds.append(credentials)
        if strict:
            account.callConfig.prackUse = pj.PJSUA_100REL_MANDATORY
            account.callConfig.timerUse = pj.PJSUA_SIP_TIMER_REQUIRED
            account.callConfig.timerSessExpiresSec = 90
        self.calls, self.recorder = [], pj.AudioMediaRecorder()
        self.recorder.createRecorder("heard.wav")
        self.create(account, True)

    def onIncomingCall(self, event):
        Call(self, event.callId)
        self.answer(180)

    def state(self):
        return self.calls[-1].state if self.calls else {}

    def play(self, path):
        self.player = pj.AudioMediaPlayer()
        self.player.createPlayer(path, pj.PJMEDIA_FILE_NO_LOOP)
        for call in self.calls:
            if call.state["stage"] == "CONFIRMED":
                self.player.startTransmit(call.getAudioMedia(0))

    def dial(self, uri):
        Call(self).makeCall(uri, _audio_only())

    def answer(self, code=200):
        order = _audio_only()
        order.statusCode = code
        self._call.answer(order)

    def press(self, keys, by_info=False):
        order = pj.CallSendDtmfParam()
        order.digits = keys
        order.method = pj.PJSUA_DTMF_METHOD_SIP_INFO if by_info else pj.PJSUA_DTMF_METHOD_RFC2833
        self._call.sendDtmf(order)

    def hold(self):
        self._call.setHold(_audio_only())

    def resume(self):
        order = _audio_only()
        order.opt.flag = pj.PJSUA_CALL_UNHOLD
        self._call.reinvite(order)

    def join(self):
        """An attended transfer: has the far end of its older call replace its newer one."""
        *_, older, newer = self.calls
        older.xferReplaces(newer, _audio_only())

    def forward(self, uri):
        order, contact = _audio_only(), pj.SipHeader()
        order.statusCode, contact.hName, contact.hValue = 302, "Contact", f"<{uri}>"
        order.txOption.headers.append(contact)
        self._call.answer(order)

    def round_trips(self):
        """How many pjsua2 has worked out from the far end's RTCP reports."""
        statistics = self._call.getStreamStat(0)
        return statistics.rtcp.rttUsec.n

    def reports_sent(self):
        statistics = self._call.getStreamStat(0)
        return statistics.rtcp.rxStat.updateCount

    def hang_up(self):
        self._call.hangup(_audio_only())

    def close(self):
        pj.Endpoint.instance().hangupAllCalls()

    @property
    def _call(self):
        return [call for call in self.calls if call.state["stage"] != "DISCONNECTED"][-1]


def _audio_only():
    order = pj.CallOpParam(True)
    order.opt.videoCount = 0
    return order


def main():
    endpoint, config = pj.Endpoint(), pj.EpConfig()
    config.uaConfig.threadCnt, config.uaConfig.mainThreadOnly = 0, True
    config.medConfig.clockRate, config.medConfig.noVad = 16_000, True
    endpoint.libCreate()
    endpoint.libInit(config)
    phone, link = Phone(), Connection(int(sys.argv[1]))
    while True:
        endpoint.libHandleEvents(10)
        if link.poll():
            name, arguments, options = link.recv()
            link.send(getattr(phone, name)(*arguments, **options))


if __name__ == "__main__":
    main()
