package awsclient

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// PassingCode tells whether an error code means that the same request may succeed
// later with nobody's help. The SDK's own list is shorter: it asks only whether a
// retry within seconds is worth while.
func PassingCode(code string) bool {
	code = strings.TrimPrefix(strings.TrimPrefix(code, "AWS.SimpleQueueService."), "KMS.")
	switch code {
	case "OverLimit", "QueueDeletedRecently", "KmsThrottled": // SQS; OverLimit is of the messages in flight
		return true
	case "BadDigest", "IncompleteBody", "ConditionalRequestConflict", "OperationAborted", "Redirect", "TemporaryRedirect": // S3
		return true
	case "KMSInternalException", "DependencyTimeoutException", "KeyUnavailableException": // KMS
		return true
	case "IDPCommunicationError", "SlowDownException": // STS and single sign-on
		return true
	case "ExpiredToken", "ExpiredTokenException", "TokenRefreshRequired": // the SDK renews a role's credentials
		return true
	case "RequestExpired", "RequestTimeTooSkewed": // the SDK adjusts its clock
		return true
	}
	_, throttled := retry.DefaultThrottleErrorCodes[code]
	_, timedOut := retry.DefaultRetryableErrorCodes[code]
	return throttled || timedOut
}

// passingStatus leaves out the two server errors that no retry changes.
func passingStatus(status int) bool {
	switch status {
	case http.StatusRequestTimeout, http.StatusTooManyRequests:
		return true
	case http.StatusNotImplemented, http.StatusHTTPVersionNotSupported:
		return false
	}
	return status >= http.StatusInternalServerError
}

// httpError is an error with the status of a response.
type httpError interface {
	error
	HTTPStatusCode() int
}

// mayPass also judges the errors of the look-up of credentials, which the SDK wraps in the call's.
func mayPass(err error) bool {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return false
	}
	if answer, ok := errors.AsType[smithy.APIError](err); ok && PassingCode(answer.ErrorCode()) {
		return true
	}
	if response, ok := errors.AsType[httpError](err); ok && passingStatus(response.HTTPStatusCode()) {
		return true
	}
	_, unsent := errors.AsType[*smithyhttp.RequestSendError](err)
	return unsent || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) ||
		strings.Contains(err.Error(), "credential process timed out") || // it has no type of its own
		retry.IsErrorRetryables(retry.DefaultRetryables).IsErrorRetryable(err).Bool()
}

// withRemedy adds what to do about an error, where that is known. Sent tells
// whether the call got past the look-up of credentials.
func withRemedy(err error, sent bool) error {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fmt.Errorf("%w; for a private authority, set AWS_CA_BUNDLE", err)
	}
	if strings.Contains(err.Error(), "no EC2 IMDS role found") { // the end of the SDK's chain
		return fmt.Errorf("found no AWS credentials; without an instance role, set AWS_PROFILE, "+
			"or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY: %w", err)
	}
	call, isCall := errors.AsType[*smithy.OperationError](err)
	answer, answered := errors.AsType[smithy.APIError](err)
	if !sent || !isCall || !answered {
		return err
	}
	return NamePermission(err, answer.ErrorCode(), actionOf(call))
}

// actionOf returns the IAM action that allows a call.
func actionOf(call *smithy.OperationError) string {
	if call.Operation() == "ListObjectsV2" {
		return "s3:ListBucket"
	}
	return strings.ToLower(call.Service()) + ":" + strings.TrimSuffix(call.Operation(), "Batch")
}

// NamePermission adds the missing permission to an error whose code says that
// access was denied. The action is the call's, such as "sqs:SendMessage".
func NamePermission(err error, code, action string) error {
	if !strings.Contains(code, "AccessDenied") {
		return err
	}
	// S3 has one code for both, and names KMS in the message.
	byKMS := strings.HasPrefix(strings.ToUpper(code), "KMS") || strings.Contains(err.Error(), "kms:")
	switch {
	case !byKMS:
		return fmt.Errorf("%w; allow %s in the IAM policy", err, action)
	case action == "sqs:SendMessage", action == "s3:PutObject":
		return fmt.Errorf("%w; allow kms:GenerateDataKey and kms:Decrypt on the KMS key", err)
	}
	return fmt.Errorf("%w; allow kms:Decrypt on the KMS key", err)
}
